# For find_package(pqlink). Its paths are relative, so the installed tree can be moved.
if(NOT TARGET pqlink::pqlink)
    get_filename_component(pqlink_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
    add_library(pqlink::pqlink STATIC IMPORTED)
    set_target_properties(pqlink::pqlink PROPERTIES
        IMPORTED_LOCATION "${pqlink_prefix}/lib/libpqlink.a"
        INTERFACE_INCLUDE_DIRECTORIES "${pqlink_prefix}/include")
    unset(pqlink_prefix)
endif()
