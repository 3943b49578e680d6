# Clang as the ziglang package carries it, with the headers and libraries of every system. It builds the extension
# on Windows, where Microsoft's compiler lacks the kernels' vector extensions, and cross-compiles for the checks.
#
# Python_EXECUTABLE is a Python that has ziglang, and ZIG_TARGET is such as x86_64-windows-gnu.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES Python_EXECUTABLE ZIG_TARGET)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import pathlib, ziglang; print(pathlib.Path(ziglang.__path__[0]).as_posix())"
  OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING AUTO COMMAND_ERROR_IS_FATAL ANY)
find_program(ZIG zig PATHS "${folder}" NO_DEFAULT_PATH REQUIRED)

# Without a target, Zig would use every instruction of the processor that it runs on.
set(CMAKE_CXX_COMPILER "${ZIG}" c++ "--target=${ZIG_TARGET}")
set(CMAKE_RC_COMPILER "${ZIG}")
set(CMAKE_AR "${ZIG}" CACHE FILEPATH "")
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar rcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_FLAGS_INIT -g0)
