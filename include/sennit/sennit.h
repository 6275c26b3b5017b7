/* Sennit's collectives. Arguments, and the numbers of types and reductions, are as in NCCL.
 *
 * Every rank makes the same collective calls in the same order. One thread at a time may use a
 * communicator; only sennit_comm_abort, the counters and the request functions may be called
 * beside it. A second collective call that overlaps one is refused.
 * Counts are in elements. Buffers may have any alignment, may overlap, and may be null where their
 * count is 0. Zero a struct, set its struct_size, then set the members you need. */
#ifndef SENNIT_SENNIT_H
#define SENNIT_SENNIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int sennit_status;
enum {
  SENNIT_SUCCESS = 0,
  /* These two leave the communicator usable. */
  SENNIT_INVALID_ARGUMENT = 1,
  SENNIT_CAPACITY_EXCEEDED = 2,
  /* After these, every call on the communicator fails, on every rank. Shrink or destroy it. */
  SENNIT_MISMATCH = 3,
  SENNIT_PEER_LOST = 4,
  SENNIT_TIMED_OUT = 5,
  SENNIT_ABORTED = 6,
  SENNIT_SYSTEM_ERROR = 7
};

typedef int sennit_dtype;
enum {
  SENNIT_INT8 = 0,
  SENNIT_UINT8 = 1,
  SENNIT_INT32 = 2,
  SENNIT_UINT32 = 3,
  SENNIT_INT64 = 4,
  SENNIT_UINT64 = 5,
  SENNIT_FLOAT16 = 6,
  SENNIT_FLOAT32 = 7,
  SENNIT_FLOAT64 = 8,
  SENNIT_BFLOAT16 = 9
};

typedef int sennit_op;
enum { SENNIT_SUM = 0, SENNIT_PROD = 1, SENNIT_MAX = 2, SENNIT_MIN = 3, SENNIT_AVG = 4 };

typedef struct sennit_comm sennit_comm;
typedef struct sennit_request sennit_request;
typedef struct sennit_dynamic sennit_dynamic;
typedef struct sennit_router sennit_router;

const char* sennit_version(void);

/* Why this thread's latest failed call failed. Valid until its next one fails. */
const char* sennit_last_error(void);

/* ---- Communicators ---- */

/* A key-value store that every rank can reach, such as PyTorch's. Give each communicator a store
 * or key prefix of its own. It is used only while the communicator is being made. */
typedef struct sennit_store {
  void* context;
  /* Returns 0 on success. */
  int (*set)(void* context, const char* key, const void* value, size_t size);
  /* Copies up to `capacity` bytes and returns the value's size. Returns 0 if the key is not set
   * yet (or waits until it is), and a negative number on failure. */
  int64_t (*get)(void* context, const char* key, void* value, size_t capacity);
} sennit_store;

/* A member left at zero is taken from the environment. */
typedef struct sennit_config {
  size_t struct_size;
  int rank; /* Read only if size is set. */
  int size;
  const sennit_store* store; /* In place of root. */
  const char* root;          /* SENNIT_ROOT */
  const char* token;         /* SENNIT_TOKEN */
  const char* transport;     /* SENNIT_TRANSPORT */
  int64_t timeout_ms;        /* SENNIT_TIMEOUT */
  size_t fp8_from;           /* SENNIT_FP8_FROM, in bytes; SIZE_MAX is never. */
  const char* interfaces;    /* SENNIT_INTERFACES */
  const char* ports;         /* SENNIT_PORTS */
  const char* fabric_map;    /* SENNIT_FABRIC_MAP */
  const char* encryption;    /* SENNIT_ENCRYPTION */
  const char* store_host;    /* MASTER_ADDR. The interface that reaches it is the default. */
  int64_t threads;           /* SENNIT_THREADS */
} sennit_config;

/* Both return once every rank has joined. */
sennit_status sennit_comm_create_from_env(sennit_comm** comm);
sennit_status sennit_comm_create(const sennit_config* config, sennit_comm** comm);

/* Collective. Ranks of one color form a communicator, ordered by key and then by old rank.
 * A negative color joins none, and gets null. */
sennit_status sennit_comm_split(sennit_comm* comm, int color, int key, sennit_comm** part);

/* Makes a communicator of the ranks that go on, in their old order, even after `comm` has failed.
 * It leaves out the ranks that have died or destroyed `comm`, and the `count` that `excluded`
 * lists, such as one that is stuck. All the others call it, with the same list, before they destroy
 * `comm`. It may be shrunk again, and a rank that was once left out stays out. */
sennit_status sennit_comm_shrink(sennit_comm* comm, const int* excluded, size_t count,
                                 sennit_comm** survivors);

/* Makes every rank's waiting and later calls fail. The communicator must still be destroyed. */
sennit_status sennit_comm_abort(sennit_comm* comm);

/* Lets queued requests finish first. Null is ignored. */
sennit_status sennit_comm_destroy(sennit_comm* comm);

sennit_status sennit_comm_rank(const sennit_comm* comm, int* rank);
sennit_status sennit_comm_size(const sennit_comm* comm, int* size);

/* Zeroed, page-aligned memory that this communicator's ranks read in place, with no staging copy.
 * Not collective. It lasts until it is freed or the communicator is destroyed. */
sennit_status sennit_mem_alloc(void** memory, size_t bytes, sennit_comm* comm);
sennit_status sennit_mem_free(void* memory, sennit_comm* comm);

/* ---- Counters ---- */

/* What this rank has seen on the network since it joined. All are 0 if it uses only shared memory.
 */
typedef struct sennit_counters {
  size_t struct_size;
  size_t paths; /* How many sennit_comm_path describes. */
  /* Datagrams that were dropped. */
  uint64_t garbage;       /* Not MRC, or with a wrong iCRC. */
  uint64_t foreign;       /* With keys, a queue pair or a source that are no peer's. */
  uint64_t out_of_bounds; /* For memory that was not waiting for them. */
  uint64_t duplicates;    /* Acknowledged again, but not written. */
  /* Data packets that a switch acted on. */
  uint64_t marked;
  uint64_t trimmed;
  /* Sealed datagrams that were dropped. */
  uint64_t unauthentic; /* Altered, cut short, or made without the keys. */
  uint64_t replayed;    /* Seen before, or too old to tell. */
} sennit_counters;

enum {
  SENNIT_PATH_GOOD = 0,
  SENNIT_PATH_RETIRED = 1, /* It lost a packet, and is unused until it answers probes. */
  SENNIT_PATH_DOWN = 2     /* Its plane does not reach the peer. */
};

/* One way from this rank to another. */
typedef struct sennit_path {
  size_t struct_size;
  int peer;
  int plane;
  int source_port;
  int state;
  char interface_name[16];
  uint64_t packet_payload; /* Of a full packet, in bytes. 0 until the two ranks first talk. */
  uint64_t bytes_sent;     /* Payload, with resends. */
  uint64_t bytes_received; /* Payload, on the peer's path of the same number. */
  uint64_t losses;         /* Packets that were sent on it and given up on. */
  double round_trip_s;     /* Smoothed. 0 until one is measured. */
} sennit_path;

/* Set struct_size first. Paths are in order of peer, and then of plane. */
sennit_status sennit_comm_counters(sennit_comm* comm, sennit_counters* counters);
sennit_status sennit_comm_path(sennit_comm* comm, size_t index, sennit_path* path);

/* ---- Options and requests ---- */

enum {
  SENNIT_PRECISION_DEFAULT = 0, /* Native, unless fp8_from applies. */
  SENNIT_PRECISION_NATIVE = 1,
  /* For all-reduce, reduce-scatter (sum or average), all-gather and all-to-all, of fp32, bf16 or
   * fp16. */
  SENNIT_PRECISION_FP8 = 2
};

enum {
  SENNIT_ALGORITHM_AUTO = 0,
  SENNIT_ALGORITHM_DDA_FLAT = 1, /* All-reduce. */
  SENNIT_ALGORITHM_DDA_TREE = 2, /* All-reduce. */
  SENNIT_ALGORITHM_DIRECT = 3,
  SENNIT_ALGORITHM_RING = 4,
  SENNIT_ALGORITHM_HALVING_DOUBLING = 5,
  SENNIT_ALGORITHM_TREE = 6, /* All but all-to-all. */
  SENNIT_ALGORITHM_PAIRWISE = 7,
  /* All-reduce, reduce-scatter and all-gather: inside each host first. */
  SENNIT_ALGORITHM_HIERARCHICAL = 8,
  /* It needs switches that reduce (NVLS), so only the simulator runs it. The library refuses it. */
  SENNIT_ALGORITHM_IN_SWITCH = 9
};

/* The last argument of every operation's fuller form. Null means the defaults. */
typedef struct sennit_options {
  size_t struct_size;
  int precision;
  int algorithm;
  /* For FP8: a float for each input element, zero at first. It keeps what rounding lost, and is
   * added to the next call's input. It must not overlap the call's buffers. */
  float* error_feedback;
  /* If set, the call returns at once and stores a request here. The buffers belong to the library
   * until the request is complete. */
  sennit_request** request;
} sennit_options;

/* Waits, frees the request, and returns the operation's status. Call it once for each request. */
sennit_status sennit_request_wait(sennit_request* request);

/* Sets `done` to 1 if waiting would return at once, and otherwise to 0. */
sennit_status sennit_request_test(const sennit_request* request, int* done);

/* ---- Operations ---- */

sennit_status sennit_all_reduce(const void* send, void* recv, size_t count, sennit_dtype dtype,
                                sennit_op op, sennit_comm* comm);
sennit_status sennit_all_reduce_ex(const void* send, void* recv, size_t count, sennit_dtype dtype,
                                   sennit_op op, sennit_comm* comm, const sennit_options* options);

sennit_status sennit_reduce_scatter(const void* send, void* recv, size_t recv_count,
                                    sennit_dtype dtype, sennit_op op, sennit_comm* comm);
sennit_status sennit_reduce_scatter_ex(const void* send, void* recv, size_t recv_count,
                                       sennit_dtype dtype, sennit_op op, sennit_comm* comm,
                                       const sennit_options* options);

sennit_status sennit_all_gather(const void* send, void* recv, size_t send_count, sennit_dtype dtype,
                                sennit_comm* comm);
sennit_status sennit_all_gather_ex(const void* send, void* recv, size_t send_count,
                                   sennit_dtype dtype, sennit_comm* comm,
                                   const sennit_options* options);

/* Only the root's `send` is read. */
sennit_status sennit_broadcast(const void* send, void* recv, size_t count, sennit_dtype dtype,
                               int root, sennit_comm* comm);
sennit_status sennit_broadcast_ex(const void* send, void* recv, size_t count, sennit_dtype dtype,
                                  int root, sennit_comm* comm, const sennit_options* options);

/* Only the root's `recv` is written. */
sennit_status sennit_reduce(const void* send, void* recv, size_t count, sennit_dtype dtype,
                            sennit_op op, int root, sennit_comm* comm);
sennit_status sennit_reduce_ex(const void* send, void* recv, size_t count, sennit_dtype dtype,
                               sennit_op op, int root, sennit_comm* comm,
                               const sennit_options* options);

/* For gather, scatter and all-to-all, `count` is what one rank sends to one other. */
sennit_status sennit_gather(const void* send, void* recv, size_t count, sennit_dtype dtype,
                            int root, sennit_comm* comm);
sennit_status sennit_gather_ex(const void* send, void* recv, size_t count, sennit_dtype dtype,
                               int root, sennit_comm* comm, const sennit_options* options);

sennit_status sennit_scatter(const void* send, void* recv, size_t count, sennit_dtype dtype,
                             int root, sennit_comm* comm);
sennit_status sennit_scatter_ex(const void* send, void* recv, size_t count, sennit_dtype dtype,
                                int root, sennit_comm* comm, const sennit_options* options);

sennit_status sennit_all_to_all(const void* send, void* recv, size_t count, sennit_dtype dtype,
                                sennit_comm* comm);
sennit_status sennit_all_to_all_ex(const void* send, void* recv, size_t count, sennit_dtype dtype,
                                   sennit_comm* comm, const sennit_options* options);

/* Each array has an entry for each rank, and is copied by the call. Null offsets mean that the
 * parts follow one another. */
sennit_status sennit_all_to_all_v(const void* send, const size_t* send_counts,
                                  const size_t* send_offsets, void* recv, const size_t* recv_counts,
                                  const size_t* recv_offsets, sennit_dtype dtype,
                                  sennit_comm* comm);
sennit_status sennit_all_to_all_v_ex(const void* send, const size_t* send_counts,
                                     const size_t* send_offsets, void* recv,
                                     const size_t* recv_counts, const size_t* recv_offsets,
                                     sennit_dtype dtype, sennit_comm* comm,
                                     const sennit_options* options);

sennit_status sennit_barrier(sennit_comm* comm);
sennit_status sennit_barrier_ex(sennit_comm* comm, const sennit_options* options);

/* Messages between two ranks arrive in order. A send may wait for its receive, so two ranks that
 * exchange messages should use requests, which all make progress together. */
sennit_status sennit_send(const void* send, size_t count, sennit_dtype dtype, int peer,
                          sennit_comm* comm);
sennit_status sennit_send_ex(const void* send, size_t count, sennit_dtype dtype, int peer,
                             sennit_comm* comm, const sennit_options* options);

sennit_status sennit_recv(void* recv, size_t count, sennit_dtype dtype, int peer,
                          sennit_comm* comm);
sennit_status sennit_recv_ex(void* recv, size_t count, sennit_dtype dtype, int peer,
                             sennit_comm* comm, const sennit_options* options);

/* ---- AllToAllvDynamic ---- */

/* An all-to-all whose counts are read each time it runs, not when it is prepared or queued. If any
 * rank's capacity is exceeded, every rank gets SENNIT_CAPACITY_EXCEEDED and `recv` is untouched. */
typedef struct sennit_dynamic_config {
  size_t struct_size;
  const void* send;
  size_t send_capacity;
  const int64_t* send_counts;  /* One for each rank. */
  const int64_t* send_offsets; /* Null if the parts follow one another. */
  void* recv;                  /* Gets the parts in rank order, with no gaps. */
  size_t recv_capacity;
  int64_t* recv_counts; /* Gets one for each rank, even when a capacity is exceeded. */
  sennit_dtype dtype;
} sennit_dynamic_config;

sennit_status sennit_dynamic_create(const sennit_dynamic_config* config, sennit_comm* comm,
                                    sennit_dynamic** dynamic);
sennit_status sennit_dynamic_run(sennit_dynamic* dynamic, const sennit_options* options);
sennit_status sennit_dynamic_destroy(sennit_dynamic* dynamic);

/* Routes tokens to the experts of a mixture, and back. Rank r holds experts
 * r * experts_per_rank and up. A token or row is `hidden` elements. */
typedef struct sennit_router_config {
  size_t struct_size;
  size_t experts_per_rank;
  size_t top_k;
  size_t hidden;
  size_t token_capacity; /* The most tokens that this rank dispatches at once. */
  size_t row_capacity;   /* The most rows that this rank's experts take, together. */
  sennit_dtype dtype;
} sennit_router_config;

sennit_status sennit_router_create(const sennit_router_config* config, sennit_comm* comm,
                                   sennit_router** router);

/* Sends each of `*token_count` tokens to its top_k `experts`; a negative expert is skipped. Both
 * are read when the operation runs. `rows` gets this rank's rows, ordered by expert, then by source
 * rank, then by token. `row_counts` gets how many each of its experts has. */
sennit_status sennit_router_dispatch(const void* tokens, const int64_t* token_count,
                                     const int64_t* experts, void* rows, int64_t* row_counts,
                                     sennit_router* router, const sennit_options* options);

/* Returns the rows of the latest dispatch, and makes each token the sum of its rows times their
 * `weights` (top_k for each token; null means 1). For fp32, bf16 and fp16; sums are in fp32. */
sennit_status sennit_router_combine(const void* rows, const float* weights, void* tokens,
                                    sennit_router* router, const sennit_options* options);
sennit_status sennit_router_destroy(sennit_router* router);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
