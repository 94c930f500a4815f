// Reads or writes the elements of an array that a list of offsets names.
#include "kernels/gpu/arrays/array_last_places.h"

namespace anywarp {

template <class Bits>
AW_DEVICE void move_element(const arrays::IndexedArguments& args, i64 listed, i64 in_table) {
  Bits* first = static_cast<Bits*>(args.listed) + listed;
  Bits* second = static_cast<Bits*>(args.table) + in_table;
  *(args.to_table ? second : first) = *(args.to_table ? first : second);
}

AW_KERNEL array_indexed(const arrays::IndexedArguments args) {
  if (args.last.filling) {
    for (i64 place = i64(block_x()) * kThreads + thread_index(); place < args.last.count;
         place += i64(grid_x()) * kThreads)
      arrays::enter_place(args.last, place);
    return;
  }
  for (i64 index = i64(block_x()) * kThreads + thread_index(); index < args.axes.count;
       index += i64(grid_x()) * kThreads) {
    i64 at[3];
    arrays::locate<arrays::kAsGiven>(at, args.axes, args.strides, index);
    if (args.last.slots && !arrays::is_last_place(args.last, at[2])) continue;
    const i64 in_table = at[1] + args.offsets[at[2]];
    if (args.bytes == 1) move_element<unsigned char>(args, at[0], in_table);
    if (args.bytes == 2) move_element<u16>(args, at[0], in_table);
    if (args.bytes == 4) move_element<u32>(args, at[0], in_table);
    if (args.bytes == 8) move_element<i64>(args, at[0], in_table);
  }
}

}  // namespace anywarp
