# nlohmann/json: the system's, else the one that pip installed as a build requirement. Nothing is downloaded.
find_package(nlohmann_json 3.9 QUIET)
if(NOT nlohmann_json_FOUND)
  find_package(Python COMPONENTS Interpreter QUIET)
  if(Python_FOUND)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c "import nlohmann_json as m; print(list(m.__path__)[0], end='')"
      OUTPUT_VARIABLE json_package ERROR_QUIET)
  endif()
  find_path(ANYWARP_JSON_INCLUDE nlohmann/json.hpp HINTS "${json_package}" PATH_SUFFIXES include)
  if(NOT ANYWARP_JSON_INCLUDE)
    message(FATAL_ERROR "nlohmann/json was not found. Install nlohmann-json3-dev, or run `pip install nlohmann-json`.")
  endif()
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  target_include_directories(nlohmann_json::nlohmann_json INTERFACE "${ANYWARP_JSON_INCLUDE}")
endif()
