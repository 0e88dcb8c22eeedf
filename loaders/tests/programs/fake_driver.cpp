// Stands in for the amdkfd kernel driver and for libdrm, so that AMD's runtime starts with no GPU.
// It is linked into the program, whose symbols come before those of any library.
//
// The topology is read below FAKE_MACHINE. GPU memory is plain memory, and packets are completed
// without being executed.
#include "check.h"
#include <amd_hsa_signal.h>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <hsa.h>
#include <linux/kfd_ioctl.h>
#include <map>
#include <mutex>
#include <string>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <thread>

#define NEXT(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

namespace {

const std::string_view TOPOLOGY = "/sys/devices/virtual/kfd/kfd/topology";

std::string redirected(std::string_view path) {
  bool is_topology = path.substr(0, TOPOLOGY.size()) == TOPOLOGY;
  return (is_topology ? getenv("FAKE_MACHINE") : "") + std::string(path);
}

// Every device is a descriptor of this one empty file.
int device_file() {
  static int file = memfd_create("fake-device", MFD_CLOEXEC);
  return file;
}

int open_device() { return fcntl(device_file(), F_DUPFD_CLOEXEC, 0); }

bool is_device(int file) {
  struct stat given, device;
  return !fstat(file, &given) && !fstat(device_file(), &device) && given.st_dev == device.st_dev &&
         given.st_ino == device.st_ino;
}

struct Queue {
  hsa_barrier_and_packet_t *ring; // All kinds of packet have the header and the signal there.
  uint64_t length;
  uint64_t *read_index;

  void complete_packets() const {
    for (;;) {
      auto &packet = ring[*read_index % length];
      if ((__atomic_load_n(&packet.header, __ATOMIC_ACQUIRE) & 0xff) == HSA_PACKET_TYPE_INVALID)
        return;
      auto *signal = reinterpret_cast<amd_signal_t *>(packet.completion_signal.handle);
      packet.header = HSA_PACKET_TYPE_INVALID;
      __atomic_fetch_add(read_index, 1, __ATOMIC_RELEASE);
      if (signal) __atomic_fetch_sub(&signal->value, 1, __ATOMIC_RELEASE);
    }
  }
};

// Never destroyed, since its thread runs to the end of the process.
struct CommandProcessor {
  std::mutex mutex;
  std::map<uint32_t, Queue> queues;

  static CommandProcessor &get() {
    static auto *processor = new CommandProcessor;
    return *processor;
  }

  CommandProcessor() {
    std::thread([this] {
      for (;; usleep(200)) {
        std::lock_guard lock(mutex);
        for (auto &[id, queue] : queues) queue.complete_packets();
      }
    }).detach();
  }
};

int create_queue(kfd_ioctl_create_queue_args &request) {
  if (request.queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) return errno = EINVAL, -1;
  auto &processor = CommandProcessor::get();
  std::lock_guard lock(processor.mutex);
  for (request.queue_id = 0; processor.queues.count(request.queue_id);) request.queue_id++;
  request.doorbell_offset = request.queue_id * sizeof(uint64_t);
  processor.queues[request.queue_id] = {
      reinterpret_cast<hsa_barrier_and_packet_t *>(request.ring_base_address),
      request.ring_size / sizeof(hsa_barrier_and_packet_t),
      reinterpret_cast<uint64_t *>(request.read_pointer_address)};
  return 0;
}

int destroy_queue(kfd_ioctl_destroy_queue_args &request) {
  auto &processor = CommandProcessor::get();
  std::lock_guard lock(processor.mutex);
  CHECK(processor.queues.erase(request.queue_id));
  return 0;
}

int get_apertures(kfd_ioctl_get_process_apertures_new_args &request) {
  auto *apertures =
      reinterpret_cast<kfd_process_device_apertures *>(request.kfd_process_device_apertures_ptr);
  // Node 0 is the CPU.
  for (uint32_t gpus = 0;; gpus++) {
    auto path = std::string(TOPOLOGY) + "/nodes/" + std::to_string(gpus + 1) + "/gpu_id";
    FILE *file = fopen(path.c_str(), "r");
    if (!file) return request.num_of_nodes = gpus, 0;
    CHECK(gpus < request.num_of_nodes);
    auto &gpu = apertures[gpus];
    CHECK(fscanf(file, "%u", &gpu.gpu_id) == 1 && !fclose(file));
    // LDS and scratch lie beyond the CPU's addresses, and the rest is shared with it.
    gpu.lds_base = 1ull << 48, gpu.lds_limit = gpu.lds_base + UINT32_MAX;
    gpu.scratch_base = 2ull << 48, gpu.scratch_limit = gpu.scratch_base + UINT32_MAX;
    gpu.gpuvm_base = 1 << 24, gpu.gpuvm_limit = (1ull << 47) - 1;
  }
}

int get_version(kfd_ioctl_get_version_args &request) {
  request = {1, 14};
  return 0;
}

int get_clocks(kfd_ioctl_get_clock_counters_args &request) {
  std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  request.system_clock_counter = now.count();
  request.gpu_clock_counter = request.cpu_clock_counter = now.count();
  request.system_clock_freq = std::nano::den;
  return 0;
}

int set_xnack(kfd_ioctl_set_xnack_mode_args &request) { return request.xnack_enabled = 0; }

int allocate(kfd_ioctl_alloc_memory_of_gpu_args &request) {
  static std::atomic<uint64_t> count;
  request.handle = ++count;
  request.mmap_offset = getpagesize();
  return 0;
}

template <class Request> int map_on_every_gpu(Request &request) {
  request.n_success = request.n_devices;
  return 0;
}

int create_event(kfd_ioctl_create_event_args &request) {
  static std::atomic<uint32_t> count;
  request.event_id = ++count % KFD_SIGNAL_EVENT_LIMIT;
  request.event_slot_index = request.event_trigger_data = request.event_id;
  request.event_page_offset = getpagesize();
  return 0;
}

// No event ever fires. After a timeout the runtime looks at the signals themselves.
int wait_for_events(kfd_ioctl_wait_events_args &request) {
  usleep(1000);
  request.wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
  return 0;
}

template <class Request> int serve(int (&handler)(Request &), void *request) {
  return handler(*static_cast<Request *>(request));
}

// Requests go by their numbers, since their sizes differ between versions of the header.
int answer(unsigned number, void *request) {
  switch (number) {
  case _IOC_NR(AMDKFD_IOC_GET_VERSION): return serve(get_version, request);
  case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS): return serve(get_clocks, request);
  case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW): return serve(get_apertures, request);
  case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE): return serve(set_xnack, request);
  case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU): return serve(allocate, request);
  case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    return serve(map_on_every_gpu<kfd_ioctl_map_memory_to_gpu_args>, request);
  case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU):
    return serve(map_on_every_gpu<kfd_ioctl_unmap_memory_from_gpu_args>, request);
  case _IOC_NR(AMDKFD_IOC_CREATE_EVENT): return serve(create_event, request);
  case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS): return serve(wait_for_events, request);
  case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE): return serve(create_queue, request);
  case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE): return serve(destroy_queue, request);
  default: return 0; // The others only set something.
  }
}

} // namespace

extern "C" {

FILE *fopen(const char *path, const char *mode) {
  return NEXT(fopen)(redirected(path).c_str(), mode);
}

DIR *opendir(const char *path) { return NEXT(opendir)(redirected(path).c_str()); }

int open(const char *path, int flags, ...) {
  if (!strcmp(path, "/dev/kfd") || strstr(path, "/dev/dri/") == path) return open_device();
  va_list rest;
  va_start(rest, flags);
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

int ioctl(int file, unsigned long command, ...) noexcept {
  va_list rest;
  va_start(rest, command);
  void *request = va_arg(rest, void *);
  va_end(rest);
  if (is_device(file)) return answer(_IOC_NR(command), request);
  return syscall(SYS_ioctl, file, command, request);
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  if (!is_device(file)) return mmap64(address, size, protection, flags, file, offset);
  flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return mmap64(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

// libdrm's handle of a device is our descriptor.
int drmOpenRender(int) { return open_device(); }
int amdgpu_device_initialize(int, uint32_t *, uint32_t *, intptr_t *device) {
  *device = open_device();
  return 0;
}
int amdgpu_device_deinitialize(intptr_t device) { return close(device); }
int amdgpu_device_get_fd(intptr_t device) { return device; }
const char *amdgpu_get_marketing_name(intptr_t) { return "no GPU"; }
int amdgpu_query_gpu_info(intptr_t, void *) { return 0; }
}
