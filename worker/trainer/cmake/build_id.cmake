# cmake -DSOURCES=... -DSALT=... -DOUTPUT=... -P build_id.cmake
# Writes a header with a hash of the sources' content, which is the same in every checkout.
set(hashes "${SALT}")
foreach(source IN LISTS SOURCES)
  file(SHA256 "${source}" hash)
  string(APPEND hashes "${hash}")
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING "${hash}" 0 12 id)
file(WRITE "${OUTPUT}" "#pragma once\n\ninline constexpr char kBuildId[] = \"${id}\";\n")
