# Writes OUTPUT, a C++ file that holds the text of each of FILES (relative to ROOT, separated by commas).
string(REPLACE "," ";" files "${FILES}")
set(text "#include \"device/gpu/kernel.h\"\n\n")
string(APPEND text "std::optional<std::string_view> anywarp::embedded_source(std::string_view path) {\n")
foreach(file IN LISTS files)
  file(READ "${ROOT}/${file}" content)
  string(APPEND text "  if (path == \"${file}\") return R\"aw_source(${content})aw_source\";\n")
endforeach()
file(WRITE "${OUTPUT}" "${text}  return std::nullopt;\n}\n")
