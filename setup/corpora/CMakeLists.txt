# Real text for the demo, from packages that the build needs anyway. It lands in build/corpora.
find_path(GEOSWEEP_ABSEIL_INCLUDE absl/base/config.h REQUIRED)
set(corpora "${CMAKE_BINARY_DIR}/corpora")

function(geosweep_corpus name folder pattern)
  set(script "${CMAKE_CURRENT_SOURCE_DIR}/pack.cmake")
  add_custom_command(
    OUTPUT "${corpora}/${name}"
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}" "-DPATTERN=${pattern}"
            "-DOUTPUT=${corpora}/${name}" -P "${script}"
    DEPENDS "${script}"
    COMMENT "Packing corpora/${name}"
    VERBATIM)
endfunction()

geosweep_corpus(prose.txt "${CMAKE_ROOT}/Help" "*.rst")
geosweep_corpus(code.txt "${GEOSWEEP_ABSEIL_INCLUDE}/absl" "*.h")
configure_file(NOTICE.txt "${corpora}/NOTICE.txt" COPYONLY)
add_custom_target(geosweep_corpora ALL DEPENDS "${corpora}/prose.txt" "${corpora}/code.txt")
