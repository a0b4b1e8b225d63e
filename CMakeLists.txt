# For FetchContent and add_subdirectory: has the Makefile build the libraries, and defines the same targets
# as the installed package does.
cmake_minimum_required(VERSION 3.16)
project(perfev LANGUAGES C)

set(PERFEV_TARGET "" CACHE STRING "The Rust target to build for; empty for this machine")
set(PERFEV_CARGO_FLAGS "" CACHE STRING "For cargo, such as --no-default-features")
option(PERFEV_INSTALL "Install the shared library along with the project that uses it" ON)
find_program(PERFEV_MAKE NAMES gmake make REQUIRED)

set(out "${CMAKE_CURRENT_BINARY_DIR}/out")
set(cc "${CMAKE_C_COMPILER}")
if(CMAKE_C_COMPILER_TARGET)
  string(APPEND cc " --target=${CMAKE_C_COMPILER_TARGET}")
endif()
if(CMAKE_SYSROOT)
  string(APPEND cc " --sysroot=${CMAKE_SYSROOT}")
endif()
set(soname libperfev.so.1)
set(system_libs -lpthread -lm -ldl)
if(PERFEV_TARGET MATCHES "android")
  set(soname libperfev.so)
  set(system_libs -lunwind -lm -ldl)
elseif(PERFEV_TARGET MATCHES "ohos")
  set(system_libs -lunwind)
endif()

add_custom_target(perfev_build
  COMMAND "${PERFEV_MAKE}" -s -C "${CMAKE_CURRENT_SOURCE_DIR}" libs "BUILD=${out}" "TARGET=${PERFEV_TARGET}"
          "CARGO_TARGET_DIR=${CMAKE_CURRENT_BINARY_DIR}/target" "CARGO_FLAGS=${PERFEV_CARGO_FLAGS}"
          "CC=${cc}" "AR=${CMAKE_AR}" "OBJCOPY=${CMAKE_OBJCOPY}"
  BYPRODUCTS "${out}/lib/${soname}" "${out}/lib/libperfev.a"
  VERBATIM)

add_library(perfev::perfev SHARED IMPORTED GLOBAL)
add_library(perfev::perfev_static STATIC IMPORTED GLOBAL)
set_target_properties(perfev::perfev PROPERTIES IMPORTED_LOCATION "${out}/lib/${soname}" IMPORTED_SONAME "${soname}")
set_target_properties(perfev::perfev_static PROPERTIES
  IMPORTED_LOCATION "${out}/lib/libperfev.a" INTERFACE_LINK_LIBRARIES "${system_libs}")
foreach(target perfev::perfev perfev::perfev_static)
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/include")
  add_dependencies(${target} perfev_build)
endforeach()

# An imported target cannot be installed, and an installed program needs its library.
if(PERFEV_INSTALL)
  include(GNUInstallDirs)
  install(PROGRAMS "${out}/lib/${soname}" DESTINATION "${CMAKE_INSTALL_LIBDIR}" OPTIONAL)
endif()
