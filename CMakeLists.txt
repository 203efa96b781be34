cmake_minimum_required(VERSION 3.18)
project(tallystick LANGUAGES CXX)

if(WIN32)
  message(FATAL_ERROR "The kernels need GCC or Clang, on Linux or macOS. On Windows, use WSL or the wasm back end.")
endif()

# cmake-js sets these flags, which makes CMake pass over the environment's.
string(APPEND CMAKE_CXX_FLAGS " $ENV{CXXFLAGS}")

add_library(tallystick SHARED kernels/addon.cc kernels/cpu/cpu.cc kernels/cpu/pool.cc kernels/cpu/isa/portable.cc ${CMAKE_JS_SRC})
set_target_properties(tallystick PROPERTIES PREFIX "" SUFFIX ".node" CXX_VISIBILITY_PRESET hidden CXX_STANDARD 20)
target_compile_definitions(tallystick PRIVATE NAPI_CPP_EXCEPTIONS)
target_compile_options(tallystick PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>")
target_include_directories(tallystick SYSTEM PRIVATE ${CMAKE_JS_INC})

find_package(Threads REQUIRED)
target_link_libraries(tallystick PRIVATE ${CMAKE_JS_LIB} Threads::Threads)

# A Mac builds for the processor that Node was made for, which under Rosetta is not its own.
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_OSX_ARCHITECTURES})
endif()

# No -march flag: each of these files turns on its own instructions, and one is chosen at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(tallystick PRIVATE kernels/cpu/isa/avx2.cc kernels/cpu/isa/avx512vnni.cc)
  target_compile_definitions(tallystick PRIVATE TALLYSTICK_X86)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles([[
    int main() { asm("{vex} vpdpwssd %ymm0, %ymm0, %ymm0"); return __builtin_cpu_supports("avxvnni"); }]] HAS_AVXVNNI)
  if(HAS_AVXVNNI)
    target_sources(tallystick PRIVATE kernels/cpu/isa/avxvnni.cc)
    target_compile_definitions(tallystick PRIVATE TALLYSTICK_AVXVNNI)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  target_sources(tallystick PRIVATE kernels/cpu/isa/neon.cc)
  target_compile_definitions(tallystick PRIVATE TALLYSTICK_ARM)
endif()

option(TALLYSTICK_CUDA "Build the cuda back end if nvcc is there" ON)
if(TALLYSTICK_CUDA)
  find_program(NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()

if(TALLYSTICK_CUDA AND (NVCC OR DEFINED ENV{CUDACXX}))
  if(NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${NVCC})
  endif()
  # 80 also runs on 8.6 and 8.9. For GPUs after 9.0, the driver compiles 90's PTX.
  if(NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "")
  endif()
  enable_language(CUDA)
  target_sources(tallystick PRIVATE kernels/cuda/machine.cu)
  target_include_directories(tallystick PRIVATE kernels/cuda/ptx)
  set_target_properties(tallystick PROPERTIES
    CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(tallystick PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--threads=0;-lineinfo>")
else()
  target_sources(tallystick PRIVATE kernels/cuda/absent.cc)
endif()
