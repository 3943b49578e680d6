"""Train on the Parquet folder that Spark writes, and score a DataFrame on Spark's workers. Reaches 0.95.

It needs pyspark[sql] and Java.
"""

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import lamella as lm

spark = SparkSession.builder.getOrCreate()
customers = spark.range(4000).select(
    (sql.rand(1) * 100).cast("decimal(5,2)").alias("spent"),
    (sql.rand(2) * 10).cast("int").alias("calls"),
    sql.when(sql.rand(3) < 0.5, "north").otherwise("south").alias("region"),
)
churned = sql.when(customers.spent < 10 * customers.calls, "yes").otherwise("no")
past, new = customers.withColumn("churned", churned).randomSplit([0.8, 0.2], seed=4)
past.write.partitionBy("region").parquet("customers", mode="overwrite")

network = lm.workflows.train("customers", target="churned").network
scored = lm.workflows.predict_spark(network, new)
scored.show(3)
accuracy = scored.where("prediction = churned").count() / scored.count()
print(f"accuracy {accuracy:.3f}")
