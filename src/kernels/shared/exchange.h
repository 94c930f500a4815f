// The arguments of the kernels that move experts between a card and the host. Written in the GPU dialect.
#pragma once

namespace anywarp {

struct PanelExchangeArguments {
  void* rows;    // a matrix in the card's layout
  void* panels;  // some outputs of another, in the CPU's
  int panel_bytes;
  int outputs;       // of `panels`
  int first_output;  // where those lie among the outputs of `rows`
  int all_outputs;
};

struct WordExchangeArguments {
  unsigned* a;
  unsigned* b;
  int words;
};

struct LookUpArguments {
  int* ids;
  const int* table;
  int count;
};

}  // namespace anywarp
