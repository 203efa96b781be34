cmake_minimum_required(VERSION 3.18)
project(tallystick LANGUAGES CXX)

add_library(tallystick SHARED kernels/addon.cc kernels/cpu/cpu.cc kernels/cpu/pool.cc kernels/cpu/isa/portable.cc ${CMAKE_JS_SRC})
set_target_properties(tallystick PROPERTIES PREFIX "" SUFFIX ".node" CXX_VISIBILITY_PRESET hidden)
target_compile_features(tallystick PRIVATE cxx_std_20)
target_compile_definitions(tallystick PRIVATE NAPI_CPP_EXCEPTIONS)
target_compile_options(tallystick PRIVATE -Wall -Wextra -Wshadow)
target_include_directories(tallystick SYSTEM PRIVATE ${CMAKE_JS_INC})

find_package(Threads REQUIRED)
target_link_libraries(tallystick PRIVATE ${CMAKE_JS_LIB} Threads::Threads)

# No -march flag: each of these files turns on its own instructions, and one is chosen at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(tallystick PRIVATE kernels/cpu/isa/avx2.cc kernels/cpu/isa/avx512vnni.cc)
  target_compile_definitions(tallystick PRIVATE TALLYSTICK_X86)
endif()
