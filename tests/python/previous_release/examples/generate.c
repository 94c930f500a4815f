/* Continues a prompt of token ids greedily, and prints the new ids as they come.
 *
 *   generate MODEL MAX_TOKENS ID...
 */
#include <anywarp/anywarp.h>
#include <stdio.h>
#include <stdlib.h>

static int parse_number(const char* text, int32_t* number) {
  char* end = NULL;
  const long long value = strtoll(text, &end, 10);
  *number = (int32_t)value;
  return end != text && *end == '\0' && value == *number;
}

static aw_status generate(const char* folder, const int32_t* prompt, size_t count, int32_t max_tokens) {
  aw_model_options options = AW_MODEL_OPTIONS_INIT;
  options.max_num_seqs = 1;
  aw_sampling sampling = AW_SAMPLING_INIT;
  sampling.max_tokens = max_tokens;

  aw_model* model = NULL;
  aw_request* request = NULL;
  aw_status status = aw_model_open(folder, &options, &model);
  if (status == AW_OK) status = aw_request_submit(model, prompt, count, &sampling, &request);
  aw_finish finish = AW_FINISH_NONE;
  while (status == AW_OK && finish == AW_FINISH_NONE) {
    int32_t tokens[16];
    size_t arrived = 0;
    status = aw_request_read(request, -1, tokens, 16, &arrived, &finish);
    for (size_t i = 0; i < arrived; ++i) printf("%d ", tokens[i]);
    fflush(stdout);
  }
  aw_request_free(request);
  aw_model_close(model);
  return status;
}

int main(int argc, char** argv) {
  int32_t* numbers = calloc((size_t)argc, sizeof *numbers);
  int usable = numbers != NULL && argc > 3;
  for (int i = 2; usable && i < argc; ++i) usable = parse_number(argv[i], &numbers[i]);

  int exit_code = 0;
  if (!usable) {
    fputs("Usage: generate MODEL MAX_TOKENS ID...\n", stderr);
    exit_code = 2;
  } else if (generate(argv[1], numbers + 3, (size_t)argc - 3, numbers[2]) != AW_OK) {
    fprintf(stderr, "%s\n", aw_last_error());
    exit_code = 1;
  } else {
    putchar('\n');
  }
  free(numbers);
  return exit_code;
}
