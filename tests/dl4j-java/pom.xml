<?xml version="1.0" encoding="UTF-8"?>
<!-- Built and run by ../dl4j_java.py, which sets the versions and the platform. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>lamella</groupId>
  <artifactId>dl4j-check</artifactId>
  <version>1</version>

  <properties>
    <dl4j.version>1.0.0-beta6</dl4j.version>
    <openblas.version>0.3.7-1.5.2</openblas.version>
    <platform>linux-x86_64</platform>
    <left.out>**/Newer.java</left.out>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-nn</artifactId>
      <version>${dl4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-nlp</artifactId>
      <version>${dl4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.nd4j</groupId>
      <artifactId>nd4j-native</artifactId>
      <version>${dl4j.version}</version>
      <classifier>${platform}</classifier>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>openblas</artifactId>
      <version>${openblas.version}</version>
      <classifier>${platform}</classifier>
    </dependency>
  </dependencies>

  <build>
    <directory>build/${dl4j.version}</directory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.11.0</version>
        <configuration>
          <release>11</release>
          <excludes>
            <exclude>${left.out}</exclude>
          </excludes>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
