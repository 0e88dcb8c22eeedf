// Programs that know nothing of the tool, on the runtime of runtime.h. `host SCENARIO` runs one.
// They are the cases that AMD's runtime cannot be brought to, or that need the memory checker.
// What a load got is saved to a file, for LLVM to judge.
#include "runtime.h"
#include <fcntl.h>
#include <valgrind/memcheck.h>

using namespace runtime;

enum : uint64_t { CPU = 1, B0, GFX942, GFX1251, A0, A0_STRICT, A0_WITH_FEATURES, MUTE = A0 + 8 };

static void add_agents() {
  agents = {{nullptr, 0},
            {"gfx1250", 1},
            {"gfx942", 0},
            {"gfx1251", 0},
            {"gfx1250", 0},
            {"gfx1250-strict", 0},
            {"gfx1250:sramecc+:xnack-", 0}};
  agents.resize(MUTE - 1, {"gfx1250", 0});
  agents.push_back({"gfx1250", -1});
}

// The program's own code stays valid to the end, as a fat binary does.
static std::string_view contents(const char *path) {
  static auto &kept = *new std::vector<std::string_view>;
  size_t size;
  char *bytes = read_file(path, &size);
  return kept.emplace_back(bytes, size);
}

static hsa_executable_t new_executable() { return {add(executables, {})}; }

static hsa_code_object_reader_t memory_reader(std::string_view bytes) {
  hsa_code_object_reader_t reader;
  CHECK(!api.hsa_code_object_reader_create_from_memory_fn(bytes.data(), bytes.size(), &reader));
  return reader;
}

struct Load {
  hsa_status_t status;
  hsa_executable_t executable = new_executable();
  Loaded got;

  Load(uint64_t agent, hsa_code_object_reader_t reader) {
    hsa_loaded_code_object_t handle{};
    status = api.hsa_executable_load_agent_code_object_fn(executable, {agent}, reader,
                                                          "the program's options", &handle);
    CHECK(handle.handle == (status == HSA_STATUS_SUCCESS));
    CHECK(!api.hsa_code_object_reader_destroy_fn(reader));
    std::lock_guard lock(mutex);
    for (auto &loaded : executables.at(executable.handle)) got = loaded;
  }
  Load(uint64_t agent, std::string_view bytes) : Load(agent, memory_reader(bytes)) {}

  const char *address() const { return got.reader.bytes.data(); }
  hsa_status_t destroy() const { return api.hsa_executable_destroy_fn(executable); }

  const Load &save(const char *path) const {
    CHECK(status == HSA_STATUS_SUCCESS);
    write_file(path, address(), got.reader.bytes.size());
    return *this;
  }
};

static void mixed_agents() {
  auto faulty = contents("faulty.co");
  for (uint64_t agent : {CPU, B0, GFX942, GFX1251})
    CHECK(Load(agent, faulty).address() == faulty.data());
  const char *rewritten = Load(A0, faulty).save("out.co").address();
  for (uint64_t agent = A0; agent < A0 + 8; agent++)
    CHECK(Load(agent, contents("faulty.co")).address() == rewritten);
  CHECK(Load(B0, faulty).address() == faulty.data());

  for (auto left_alone : {contents("safe.co"), contents("gfx942.co"), contents("generic.co")})
    CHECK(Load(A0, left_alone).address() == left_alone.data());
  CHECK(readers.empty());
}

static void edges_of_readers() {
  std::string faulty(contents("faulty.co")), safe(contents("safe.co"));
  std::string rewritten = Load(A0, faulty).save("out.co").got.as_loaded;

  // Tables that are too short for that reader, or of another extension, stay as they are.
  auto older = std::make_unique<hsa_ven_amd_loader_1_01_pfn_t>();
  CHECK(!api.hsa_system_get_major_extension_table_fn(HSA_EXTENSION_AMD_LOADER, 1, sizeof *older,
                                                     older.get()));
  CHECK(!api.hsa_system_get_extension_table_fn(HSA_EXTENSION_AMD_LOADER, 1, 1, older.get()));
  std::string other(64, 0);
  CHECK(!api.hsa_system_get_major_extension_table_fn(HSA_EXTENSION_IMAGES, 1, other.size(),
                                                     other.data()));
  CHECK(other == std::string(64, 0x55));

  // A JIT uses one buffer for one object after another, and frees it.
  std::string buffer(std::max(safe.size(), faulty.size()), 0);
  Load first(A0, std::string_view(buffer.data(), safe.copy(buffer.data(), safe.size())));
  CHECK(first.got.as_loaded == safe && !first.destroy());
  Load second(A0, std::string_view(buffer.data(), faulty.copy(buffer.data(), faulty.size())));
  CHECK(second.got.as_loaded == rewritten);

  // The runtime loads what the buffer holds at the load, not what it held when the reader was made.
  contents("gfx942.co").copy(buffer.data(), sizeof(Elf64_Ehdr));
  auto early = memory_reader({buffer.data(), faulty.size()});
  faulty.copy(buffer.data(), faulty.size());
  CHECK(Load(A0, early).got.as_loaded == rewritten);

  hsa_code_object_reader_t reader;
  CHECK(api.hsa_code_object_reader_create_from_file_fn(-1, &reader) ==
        HSA_STATUS_ERROR_INVALID_FILE);
  CHECK(api.hsa_code_object_reader_create_from_memory_fn(nullptr, 9, nullptr) ==
        HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

static hsa_status_t deprecated(uint64_t agent, const char *object) {
  return api.hsa_executable_load_code_object_fn(new_executable(), {agent},
                                                {reinterpret_cast<uint64_t>(object)}, "");
}

static void refusals() {
  auto refused = [](const Load &load, hsa_status_t status) {
    return load.status == status && !load.address();
  };
  auto faulty = contents("faulty.co"), unfixable = contents("unfixable.co");
  CHECK(refused(Load(A0, unfixable), HSA_STATUS_ERROR_INVALID_CODE_OBJECT));
  CHECK(refused(Load(A0 + 1, unfixable), HSA_STATUS_ERROR_INVALID_CODE_OBJECT));
  CHECK(refused(Load(A0, faulty.substr(0, 500)), HSA_STATUS_ERROR_INVALID_CODE_OBJECT));
  CHECK(refused(Load(MUTE, faulty), HSA_STATUS_ERROR_INVALID_AGENT));
  CHECK(!Load(B0, unfixable).status && !Load(MUTE, contents("gfx942.co")).status);

  // This reader gets the handle of one that the tool knew.
  auto unseen = [&] { return hsa_code_object_reader_t{add(readers, {faulty, nullptr})}; };
  CHECK(refused(Load(A0, unseen()), HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER));
  CHECK(!Load(B0, unseen()).status);

  CHECK(deprecated(MUTE, faulty.data()) == HSA_STATUS_ERROR_INVALID_AGENT);
  CHECK(deprecated(A0, nullptr) == HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
  // The memory checker sees it if the tool looks for the end of this one past its block.
  CHECK(!deprecated(A0, faulty.data()));

  agents.erase(agents.begin() + A0 - 1, agents.end() - 1);
  CHECK(deprecated(0, faulty.data()) == HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
}

static bool is_freed(const char *address) {
  char bits;
  CHECK(RUNNING_ON_VALGRIND);
  return VALGRIND_GET_VBITS(address, &bits, 1) == 3;
}

// With HOTSWAP_CACHE_MIB=0 this leaves only executables to keep earlier code alive.
static void empty_the_cache() { CHECK(!Load(A0, contents("safe.co")).destroy()); }

static void lifetimes() {
  auto faulty = contents("faulty.co");
  Load first(A0, faulty), second(A0 + 1, faulty);
  empty_the_cache();
  CHECK(!first.destroy() && !is_freed(second.address()));
  destroys_fail = true;
  CHECK(second.destroy() == HSA_STATUS_ERROR && !is_freed(second.address()));
  destroys_fail = false;
  CHECK(!second.destroy() && is_freed(second.address()));

  loads_fail_late = true;
  Load failed(A0, faulty);
  loads_fail_late = false;
  empty_the_cache();
  CHECK(failed.status == HSA_STATUS_ERROR_VARIABLE_UNDEFINED && readers.empty());
  CHECK(!is_freed(failed.address()) && !failed.destroy() && is_freed(failed.address()));
}

static bool table_is_untouched() { return !memcmp(&api, &without_tools, sizeof api); }

static void restarts() {
  for (int round = 0; round < 4; round++) {
    // This has the handle of the executable that the last round left.
    CHECK(!api.hsa_executable_destroy_fn(new_executable()));
    Load(A0, contents("faulty.co")).save("out.co");
    empty_the_cache();
    shut_down();
    setenv("HOTSWAP_RULES", "all=off", 1);
    init();
  }

  // Another tool has hooked the same entry since, and still calls ours after the shutdown.
  auto ours = api.hsa_executable_destroy_fn;
  decltype(ours) theirs = [](hsa_executable_t) { return HSA_STATUS_ERROR; };
  api.hsa_executable_destroy_fn = theirs;
  shut_down();
  CHECK(api.hsa_executable_destroy_fn == theirs && !ours(new_executable()));
}

static void unknown_tables() {
  uint32_t end = offsetof(CoreApiTable, hsa_executable_load_agent_code_object_fn) + sizeof(void *);
  for (auto [major, size] : {std::pair{1u, end}, {3u, end}, {2u, end - 1}, {2u, end}}) {
    shut_down();
    init(major, size);
    bool is_known = major == 2 && size == end;
    CHECK(tools.empty() != is_known && table_is_untouched() != is_known);
  }
}

static void many_runtimes() {
  static HsaApiTableContainer others[8];
  for (auto &other : others) {
    other.core = without_tools;
    bool has_room = &other != &others[7];
    CHECK(on_load(tools.at(0), &other.root) == has_room);
    CHECK(bool(memcmp(&other.core, &without_tools, sizeof api)) == has_room);
  }
  Load(A0, contents("faulty.co")).save("out.co");
}

// As if the tool were listed both before and after a tracer.
static void around_another_tool() {
  static auto ours = api.hsa_executable_load_agent_code_object_fn;
  api.hsa_executable_load_agent_code_object_fn = [](auto... all) { return ours(all...); };
  CHECK(on_load(tools.at(0), &tables.root));
  Load(A0, contents("faulty.co")).save("out.co");
}

static void starved() {
  auto huge = contents("huge.co");
  hsa_code_object_reader_t from_file;
  rlimit plenty = run_short_of_memory();
  CHECK(Load(A0, huge).status == HSA_STATUS_ERROR_OUT_OF_RESOURCES);
  CHECK(!setrlimit(RLIMIT_AS, &plenty));

  // Room for the runtime's copy of the file, and not for the tool's mapping.
  void *room = malloc(huge.size());
  run_short_of_memory();
  free(room);
  CHECK(!api.hsa_code_object_reader_create_from_file_fn(open("huge.co", O_RDONLY), &from_file));
  CHECK(!setrlimit(RLIMIT_AS, &plenty));
  CHECK(Load(A0, from_file).status == HSA_STATUS_ERROR_OUT_OF_RESOURCES);
  Load(A0, huge).save("out.co");
}

// `host a0|b0 FILE` prints the status of one load.
static void load_one(uint64_t agent, const char *path) {
  Load load(agent, contents(path));
  printf("%#x\n", load.status);
  if (!load.status) load.save("out.co");
}

int main(int argc, char **argv) {
  const std::map<std::string, void (*)()> scenarios = {
      {"mixed_agents", mixed_agents},   {"edges_of_readers", edges_of_readers},
      {"refusals", refusals},           {"lifetimes", lifetimes},
      {"restarts", restarts},           {"unknown_tables", unknown_tables},
      {"many_runtimes", many_runtimes}, {"around_another_tool", around_another_tool},
      {"starved", starved},
  };
  // Set before the tool is loaded, so that it runs after anything that the tool does at exit.
  atexit([] {
    for (auto &loaded : never_destroyed) loaded.read_again();
  });
  add_agents();
  init();
  if (argc == 3) load_one(std::string(argv[1]) == "a0" ? A0 : B0, argv[2]);
  else scenarios.at(argv[1])();
  shut_down();
}
