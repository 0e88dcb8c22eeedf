// Plays the ROCm runtime for a tool: agents, readers, executables, and the table of functions.
// Like the real one, it keeps a raw pointer to the bytes that it loads, and uses handles again.
#pragma once

#include "loader.h"
#include <algorithm>
#include <dlfcn.h>
#include <hsa_api_trace.h>
#include <hsa_ven_amd_loader.h>
#include <memory>
#include <mutex>
#include <sstream>
#include <sys/stat.h>
#include <unistd.h>

namespace runtime {

struct Agent {
  const char *isa; // null for a CPU
  int revision;    // negative if the query fails
};

struct Reader {
  std::string_view bytes;
  std::shared_ptr<std::string> file_contents; // null for a memory reader
};

struct Loaded {
  Reader reader;
  std::string as_loaded;
  std::shared_ptr<Image> image;

  // What a debugger or a profiler does.
  void read_again() const { CHECK(reader.bytes == as_loaded); }
};

inline std::vector<Agent> agents;
inline bool loads_fail_late, destroys_fail;

inline HsaApiTableContainer tables;
inline CoreApiTable &api = tables.core;
inline CoreApiTable without_tools;
inline std::vector<void *> tools;

inline std::mutex mutex;
inline std::map<uint64_t, Reader> readers;
inline std::map<uint64_t, std::vector<Loaded>> executables;
inline std::vector<Loaded> never_destroyed;

template <class T> uint64_t add(std::map<uint64_t, T> &all, T value) {
  std::lock_guard lock(mutex);
  uint64_t handle = 1;
  while (all.count(handle)) handle++;
  all.emplace(handle, std::move(value));
  return handle;
}

inline hsa_status_t reader_from_file_part(hsa_file_t file, size_t offset, size_t size,
                                          hsa_code_object_reader_t *reader) {
  auto contents = std::make_shared<std::string>(size, '\0');
  if (pread(file, contents->data(), size, offset) != ssize_t(size))
    return HSA_STATUS_ERROR_INVALID_FILE;
  reader->handle = add(readers, {*contents, contents});
  return HSA_STATUS_SUCCESS;
}

inline hsa_status_t extension_table(uint16_t extension, uint16_t major, size_t size, void *table) {
  hsa_ven_amd_loader_1_03_pfn_t loader{};
  loader.hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size =
      reader_from_file_part;
  if (extension == HSA_EXTENSION_AMD_LOADER && major == 1)
    memcpy(table, &loader, std::min(size, sizeof loader));
  else memset(table, 0x55, size);
  return HSA_STATUS_SUCCESS;
}

inline void add_agent_functions() {
  api.hsa_iterate_agents_fn = [](hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    for (uint64_t handle = 1; handle <= agents.size(); handle++)
      if (hsa_status_t status = visit({handle}, data)) return status;
    return HSA_STATUS_SUCCESS;
  };
  api.hsa_agent_get_info_fn = [](hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    int revision = agents.at(agent.handle - 1).revision;
    if (int(attribute) != HSA_AMD_AGENT_INFO_ASIC_REVISION || revision < 0)
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    *static_cast<uint32_t *>(value) = revision;
    return HSA_STATUS_SUCCESS;
  };
  api.hsa_agent_iterate_isas_fn = [](hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *),
                                     void *data) {
    if (!agents.at(agent.handle - 1).isa) return HSA_STATUS_SUCCESS;
    hsa_status_t status = visit({agent.handle}, data);
    // A generic ISA follows the agent's own.
    return status ? status : visit({~0ull}, data);
  };
  api.hsa_isa_get_info_alt_fn = [](hsa_isa_t isa, hsa_isa_info_t attribute, void *value) {
    std::string name = "amdgcn-amd-amdhsa--";
    name += isa.handle == ~0ull ? "gfx12-5-generic" : agents.at(isa.handle - 1).isa;
    // Runtimes differ on whether the length counts a NUL.
    uint32_t length = name.size() + isa.handle % 2;
    if (attribute == HSA_ISA_INFO_NAME_LENGTH) memcpy(value, &length, sizeof length);
    else if (attribute == HSA_ISA_INFO_NAME) memcpy(value, name.c_str(), length);
    else return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return HSA_STATUS_SUCCESS;
  };
}

inline void add_reader_functions() {
  api.hsa_code_object_reader_create_from_memory_fn = [](const void *bytes, size_t size,
                                                        hsa_code_object_reader_t *reader) {
    if (!bytes || !size || !reader) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    reader->handle = add(readers, {{static_cast<const char *>(bytes), size}, nullptr});
    return HSA_STATUS_SUCCESS;
  };
  api.hsa_code_object_reader_create_from_file_fn = [](hsa_file_t file,
                                                      hsa_code_object_reader_t *reader) {
    struct stat status;
    if (fstat(file, &status) != 0) return HSA_STATUS_ERROR_INVALID_FILE;
    return reader_from_file_part(file, 0, status.st_size, reader);
  };
  api.hsa_code_object_reader_destroy_fn = [](hsa_code_object_reader_t reader) {
    std::lock_guard lock(mutex);
    return readers.erase(reader.handle) ? HSA_STATUS_SUCCESS
                                        : HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER;
  };
  api.hsa_system_get_major_extension_table_fn = extension_table;
  api.hsa_system_get_extension_table_fn = [](uint16_t extension, uint16_t major, uint16_t minor,
                                             void *table) {
    size_t sizes[] = {sizeof(hsa_ven_amd_loader_1_00_pfn_t), sizeof(hsa_ven_amd_loader_1_01_pfn_t),
                      sizeof(hsa_ven_amd_loader_1_02_pfn_t)};
    return extension_table(extension, major, sizes[minor], table);
  };
}

inline void add_executable_functions() {
  api.hsa_executable_load_agent_code_object_fn =
      [](hsa_executable_t executable, hsa_agent_t, hsa_code_object_reader_t handle,
         const char *options, hsa_loaded_code_object_t *loaded) {
        CHECK(std::string(options) == "the program's options");
        std::lock_guard lock(mutex);
        Reader reader = readers.at(handle.handle);
        auto &all = executables.at(executable.handle);
        all.push_back({reader, std::string(reader.bytes), std::make_shared<Image>(reader.bytes)});
        if (loads_fail_late) return HSA_STATUS_ERROR_VARIABLE_UNDEFINED;
        loaded->handle = all.size();
        return HSA_STATUS_SUCCESS;
      };
  api.hsa_executable_load_program_code_object_fn = [](auto...) { return HSA_STATUS_SUCCESS; };
  api.hsa_executable_load_code_object_fn = [](auto...) { return HSA_STATUS_SUCCESS; };
  api.hsa_executable_destroy_fn = [](hsa_executable_t executable) {
    std::lock_guard lock(mutex);
    if (destroys_fail) return HSA_STATUS_ERROR;
    for (auto &loaded : executables.at(executable.handle)) loaded.read_again();
    executables.erase(executable.handle);
    return HSA_STATUS_SUCCESS;
  };
}

inline bool on_load(void *tool, HsaApiTable *root) {
  using OnLoad = bool(HsaApiTable *, uint64_t, uint64_t, const char *const *);
  return reinterpret_cast<OnLoad *>(dlsym(tool, "OnLoad"))(root, 3, 0, nullptr);
}

// Debian's header has today's layout under older version numbers.
inline void init(uint32_t core_major = 2, uint32_t core_size = sizeof api) {
  api = {};
  tables.root.version.major_id = 3;
  api.version = {core_major, core_size, 0, 0};
  add_agent_functions();
  add_reader_functions();
  add_executable_functions();
  without_tools = api;

  // A runtime built with rocprofiler-register does this.
  if (!getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS")) return;
  std::istringstream names(getenv("HSA_TOOLS_LIB"));
  for (std::string name; names >> name;) {
    void *tool = dlopen(name.c_str(), RTLD_LAZY);
    CHECK(tool);
    if (on_load(tool, &tables.root)) tools.push_back(tool);
    else dlclose(tool);
  }
}

// Leaves the table as the tools left it, for a look; `init` resets it.
inline void shut_down() {
  for (auto tool = tools.rbegin(); tool != tools.rend(); ++tool)
    reinterpret_cast<void (*)()>(dlsym(*tool, "OnUnload"))();
  for (auto &[handle, all] : executables)
    for (auto &loaded : all) {
      loaded.read_again();
      never_destroyed.push_back(loaded);
    }
  executables.clear();
  readers.clear();
  for (void *tool : tools) dlclose(tool);
  tools.clear();
}

} // namespace runtime
