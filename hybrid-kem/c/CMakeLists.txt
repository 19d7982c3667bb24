# Builds the library with cargo, and offers it as the target pqlink::pqlink. `cmake --install` then
# lays it out for find_package and pkg-config. See docs/guides/c.md.
cmake_minimum_required(VERSION 3.16)
file(STRINGS Cargo.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(pqlink VERSION ${version} LANGUAGES NONE)

set(PQLINK_TARGET "" CACHE STRING "The Rust target, such as thumbv7em-none-eabihf; empty for the host")
set(PQLINK_FEATURES "" CACHE STRING "Any of mlkem768,mlkem1024,aesgcm,pinned,fleet,device,tls,p256")
set(PQLINK_CARGO_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
find_program(PQLINK_CARGO cargo REQUIRED)

if(PQLINK_TARGET)
    set(target_option --target ${PQLINK_TARGET})
elseif(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "Set PQLINK_TARGET to the Rust target of your chip")
endif()
get_filename_component(library "${PQLINK_CARGO_DIR}/${PQLINK_TARGET}/release/libpqlink.a" ABSOLUTE)

add_custom_target(pqlink_cargo ALL
    COMMAND ${PQLINK_CARGO} build --locked --release ${target_option}
        "--features=${PQLINK_FEATURES}" --target-dir "${PQLINK_CARGO_DIR}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    BYPRODUCTS "${library}"
    VERBATIM)

add_library(pqlink::pqlink STATIC IMPORTED GLOBAL)
add_dependencies(pqlink::pqlink pqlink_cargo)
set_target_properties(pqlink::pqlink PROPERTIES
    IMPORTED_LOCATION "${library}"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/include")

# A project that includes this one installs its own files, not these.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    include(CMakePackageConfigHelpers)
    write_basic_package_version_file(pqlinkConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
    configure_file(cmake/pqlink.pc.in pqlink.pc @ONLY)
    install(FILES "${library}" DESTINATION lib)
    install(FILES include/pqlink.h DESTINATION include)
    install(FILES cmake/pqlinkConfig.cmake "${PROJECT_BINARY_DIR}/pqlinkConfigVersion.cmake" DESTINATION lib/cmake/pqlink)
    install(FILES "${PROJECT_BINARY_DIR}/pqlink.pc" DESTINATION lib/pkgconfig)
endif()
