# Joins the files under FOLDER that match PATTERN into OUTPUT. They go in the order of their names'
# hashes, so that the last tenth, which is held out for validation, resembles the rest.
cmake_minimum_required(VERSION 3.25)

file(GLOB_RECURSE names RELATIVE "${FOLDER}" "${FOLDER}/${PATTERN}")
if(NOT names)
  message(FATAL_ERROR "No ${PATTERN} files under ${FOLDER} to make ${OUTPUT} from.")
endif()

set(shuffled)
foreach(name IN LISTS names)
  string(MD5 key "${name}")
  list(APPEND shuffled "${key}${name}")
endforeach()
list(SORT shuffled)

file(WRITE "${OUTPUT}.part" "")
foreach(entry IN LISTS shuffled)
  string(SUBSTRING "${entry}" 32 -1 name)
  file(READ "${FOLDER}/${name}" text)
  file(APPEND "${OUTPUT}.part" "${text}\n")
endforeach()
file(RENAME "${OUTPUT}.part" "${OUTPUT}")
