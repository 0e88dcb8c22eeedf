// A program that knows nothing of the tool, on AMD's runtime. Its arguments are steps:
//
//   start:LIBRARY   opens a runtime and starts it, or picks one that is open already
//   stop            shuts that runtime down
//   tools:LIST      replaces HSA_TOOLS_LIB, as a profiler does
//   threads:COUNT   makes each later load in that many threads at once
//   revisions       prints each GPU's ASIC revision
//   usage           prints the bytes that the process has read, and its most resident bytes
//   ROUTE:FILE      loads the file on each GPU; `Source` has the routes
//
// A load prints its status, and after a success the file that holds the runtime's copy of the ELF
// and the runtime's name for its origin. The loaded image is checked against that ELF.
#include "loader.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <fstream>
#include <hsa.h>
#include <hsa_ext_amd.h>
#include <hsa_ven_amd_loader.h>
#include <pthread.h>
#include <sys/mman.h>

// What the steps have chosen. Runtimes are opened apart, as Python opens those of its wheels.
static void *runtime;
static int thread_count = 1;

#define HSA(name) reinterpret_cast<decltype(&hsa_##name)>(dlsym(runtime, "hsa_" #name))

static std::vector<hsa_agent_t> gpus() {
  std::vector<hsa_agent_t> found;
  auto visit = [](hsa_agent_t agent, void *list) {
    hsa_device_type_t type;
    CHECK(!HSA(agent_get_info)(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_GPU) static_cast<decltype(&found)>(list)->push_back(agent);
    return HSA_STATUS_SUCCESS;
  };
  CHECK(!HSA(iterate_agents)(visit, &found) && !found.empty());
  return found;
}

static hsa_ven_amd_loader_1_03_pfn_t loader() {
  hsa_ven_amd_loader_1_03_pfn_t table;
  CHECK(!HSA(system_get_major_extension_table)(HSA_EXTENSION_AMD_LOADER, 1, sizeof table, &table));
  return table;
}

static std::string contents(const std::string &path) {
  std::ifstream file(path);
  CHECK(file);
  return {std::istreambuf_iterator<char>(file), {}};
}

// A code object as the program hands it over.
class Source {
public:
  Source(const std::string &route, const std::string &path) : route(route) {
    if (route == "file") {
      int file = open(path.c_str(), O_RDONLY);
      CHECK(!HSA(code_object_reader_create_from_file)(file, &reader) && !close(file));
      return;
    }
    bytes = contents(path);
    if (route == "memory" || route == "program")
      CHECK(!HSA(code_object_reader_create_from_memory)(bytes.data(), bytes.size(), &reader));
    else if (route == "deprecated" || route == "deprecated-program")
      CHECK(!HSA(code_object_deserialize)(bytes.data(), bytes.size(), "", &object));
    else if (route == "part") read_part();
    else CHECK(!"an unknown route");
  }

  ~Source() {
    if (reader.handle) CHECK(!HSA(code_object_reader_destroy)(reader));
    // This fails unless the object was queried, and then the memory lasts until the shutdown.
    else HSA(code_object_destroy)(object);
  }

  hsa_status_t load(hsa_executable_t executable, hsa_agent_t gpu) const {
    if (route == "program")
      return HSA(executable_load_program_code_object)(executable, reader, "", nullptr);
    if (route == "deprecated-program") gpu = {};
    if (object.handle) return HSA(executable_load_code_object)(executable, gpu, object, "");
    return HSA(executable_load_agent_code_object)(executable, gpu, reader, "", nullptr);
  }

private:
  std::string route, bytes;
  hsa_code_object_reader_t reader{};
  hsa_code_object_t object{};

  // The offset is no multiple of a page.
  void read_part() {
    const size_t offset = 5000;
    auto tail = bytes + "and more";
    int file = memfd_create("container", 0);
    CHECK(pwrite(file, tail.data(), tail.size(), offset) == ssize_t(tail.size()));
    CHECK(!loader().hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(
        file, offset, bytes.size(), &reader));
    CHECK(!close(file));
  }
};

struct Loaded {
  hsa_status_t status;
  std::string elf, origin;
};

static thread_local int symbols_checked;

static hsa_status_t check_symbol(hsa_executable_t, hsa_agent_t, hsa_executable_symbol_t symbol,
                                 void *expected) {
  auto &image = *static_cast<Image *>(expected);
  auto get = [&](hsa_executable_symbol_info_t attribute, void *value) {
    CHECK(!HSA(executable_symbol_get_info)(symbol, attribute, value));
  };
  uint32_t length;
  hsa_symbol_kind_t kind;
  uint64_t address;
  get(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, &length);
  std::string name(length, 0);
  get(HSA_EXECUTABLE_SYMBOL_INFO_NAME, name.data());
  get(HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind);
  bool is_kernel = kind == HSA_SYMBOL_KIND_KERNEL;
  get(is_kernel ? HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT
                : HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, &address);
  CHECK(address == image.address_of(name));
  symbols_checked++;
  return HSA_STATUS_SUCCESS;
}

// Reads what a debugger would, and compares the loaded image with what the ELF file describes.
static Loaded read_back(hsa_executable_t executable, hsa_agent_t gpu) {
  hsa_loaded_code_object_t object{};
  auto keep = [](hsa_executable_t, hsa_loaded_code_object_t found, void *kept) {
    *static_cast<hsa_loaded_code_object_t *>(kept) = found;
    return HSA_STATUS_SUCCESS;
  };
  auto table = loader();
  CHECK(!table.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, keep,
                                                                         &object));
#define GET(attribute, value)                                                                      \
  CHECK(!table.hsa_ven_amd_loader_loaded_code_object_get_info(                                     \
      object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_##attribute, value))
  const char *elf, *base;
  uint64_t elf_size, image_size;
  uint32_t origin_length;
  GET(CODE_OBJECT_STORAGE_MEMORY_BASE, &elf);
  GET(CODE_OBJECT_STORAGE_MEMORY_SIZE, &elf_size);
  GET(LOAD_BASE, &base);
  GET(LOAD_SIZE, &image_size);
  GET(URI_LENGTH, &origin_length);
  Loaded loaded{HSA_STATUS_SUCCESS, {elf, elf_size}, std::string(origin_length, 0)};
  GET(URI, loaded.origin.data());

  Image expected(loaded.elf, reinterpret_cast<uint64_t>(base));
  // The runtime sends this copy to the GPU with a kernel, which the fake driver does not run.
  const void *image;
  CHECK(!table.hsa_ven_amd_loader_query_host_address(base, &image));
  CHECK(expected.bytes() == std::string_view(static_cast<const char *>(image), image_size));
  CHECK(!HSA(executable_iterate_agent_symbols)(executable, gpu, check_symbol, &expected));
  CHECK(symbols_checked > 0);
  return loaded;
}

struct Job {
  std::string route, path;
  hsa_agent_t gpu;
  pthread_barrier_t *barrier;
  pthread_t thread{};
  Loaded loaded{};

  void run() {
    hsa_executable_t executable;
    CHECK(!HSA(executable_create_alt)(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, "",
                                      &executable));
    Source source(route, path);
    pthread_barrier_wait(barrier);
    loaded.status = source.load(executable, gpu);
    if (!loaded.status) {
      CHECK(!HSA(executable_freeze)(executable, ""));
      loaded = read_back(executable, gpu);
    }
    CHECK(!HSA(executable_destroy)(executable));
  }
};

static void print(const Loaded &loaded) {
  static int count;
  printf("%#x", loaded.status);
  if (!loaded.status) {
    auto path = "loaded-" + std::to_string(count++) + ".co";
    for (auto name : {path.c_str(), "out.co"})
      write_file(name, loaded.elf.data(), loaded.elf.size());
    printf(" %s %s", path.c_str(), loaded.origin.c_str());
  }
  puts("");
}

static void load(const std::string &route, const std::string &path, hsa_agent_t gpu) {
  pthread_barrier_t barrier;
  pthread_attr_t attributes;
  CHECK(!pthread_barrier_init(&barrier, nullptr, thread_count));
  // A program's threads may have small stacks.
  CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 128 << 10));
  std::vector<Job> jobs(thread_count, {route, path, gpu, &barrier});
  auto run = [](void *job) -> void * { return static_cast<Job *>(job)->run(), nullptr; };
  for (auto &job : jobs) CHECK(!pthread_create(&job.thread, &attributes, run, &job));
  for (auto &job : jobs) CHECK(!pthread_join(job.thread, nullptr));
  for (auto &job : jobs)
    CHECK(job.loaded.status == jobs[0].loaded.status && job.loaded.elf == jobs[0].loaded.elf);
  print(jobs[0].loaded);
}

static void start(const std::string &library) {
  runtime = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!runtime) fprintf(stderr, "%s\n", dlerror());
  uint16_t version;
  CHECK(runtime);
  if (!HSA(system_get_info)(HSA_SYSTEM_INFO_VERSION_MAJOR, &version)) return;
  const char *listed = getenv("HSA_TOOLS_LIB");
  std::string tools = listed ? listed : "";
  setenv("HSA_TOOLS_LIB", (STAND_IN " " + tools).c_str(), true);
  // The driver has no copy engine.
  setenv("HSA_ENABLE_SDMA", "0", true);
  CHECK(!HSA(init)());
  setenv("HSA_TOOLS_LIB", tools.c_str(), true);
}

static void print_revisions() {
  for (auto gpu : gpus()) {
    uint32_t revision;
    CHECK(!HSA(agent_get_info)(gpu, hsa_agent_info_t(HSA_AMD_AGENT_INFO_ASIC_REVISION), &revision));
    printf("%u\n", revision);
  }
}

static void print_usage() {
  size_t read, resident_kib;
  auto status = contents("/proc/self/status");
  CHECK(sscanf(contents("/proc/self/io").c_str(), "rchar: %zu", &read) == 1);
  CHECK(sscanf(&status.at(status.find("VmHWM:")), "VmHWM: %zu", &resident_kib) == 1);
  printf("%zu\n%zu\n", read, resident_kib << 10);
}

int main(int, char **arguments) {
  // A fault in the fake driver shows as a wait without end.
  alarm(120);
  while (*++arguments) {
    std::string word = *arguments, step = word.substr(0, word.find(':'));
    std::string value = word.substr(word.find(':') + 1);
    if (step == "start") start(value);
    else if (step == "stop") CHECK(!HSA(shut_down)());
    else if (step == "tools") setenv("HSA_TOOLS_LIB", value.c_str(), true);
    else if (step == "threads") thread_count = std::stoi(value);
    else if (step == "revisions") print_revisions();
    else if (step == "usage") print_usage();
    else for (auto gpu : gpus()) load(step, value, gpu);
  }
}
