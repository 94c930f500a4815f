#include "device/gpu/pci.h"

#include <algorithm>

#include "core/format.h"

namespace anywarp {
namespace {

constexpr const char* kPciFolder = "sys/bus/pci/devices";

// Of a file that holds such as "0x10de".
std::string hex_digits(const fs::path& file) {
  const std::string text = read_file(file).value_or("");
  return text.starts_with("0x") ? text.substr(2, text.find('\n') - 2) : "";
}

}  // namespace

PciCard pci_card_at(std::string bus, const fs::path& root) {
  for (char& letter : bus) letter = static_cast<char>(std::tolower(letter));
  const fs::path folder = root / kPciFolder / bus;
  const std::string vendor = hex_digits(folder / "vendor");
  std::error_code ignored;
  return {bus, vendor.empty() ? "" : vendor + ':' + hex_digits(folder / "device"),
          fs::read_symlink(folder / "driver", ignored).filename()};
}

std::vector<PciCard> pci_cards(const fs::path& root) {
  std::vector<PciCard> cards;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / kPciFolder, ignored)) {
    const std::string kind = hex_digits(entry.path() / "class");  // display, co-processor or accelerator
    if (kind.starts_with("03") || kind.starts_with("0b40") || kind.starts_with("12"))
      cards.push_back(pci_card_at(entry.path().filename(), root));
  }
  std::ranges::sort(cards, {}, &PciCard::bus);
  return cards;
}

}  // namespace anywarp
