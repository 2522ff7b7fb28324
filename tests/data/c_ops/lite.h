/* As much of LiteRT's C interface as ops.c uses. With LiteRT's own header in its place, ops.c builds unchanged. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum { kTfLiteOk, kTfLiteError } TfLiteStatus;
enum { kTfLiteFloat32 = 1, kTfLiteInt32 = 2, kTfLiteInt8 = 9 };
enum { kTfLiteCpuBackendContext = 3 };
enum { kTfLiteMmapRo = 1, kTfLiteArenaRw, kTfLiteArenaRwPersistent, kTfLiteDynamic };
typedef struct { int size, data[]; } TfLiteIntArray;
typedef struct { int size; float data[]; } TfLiteFloatArray;
typedef struct { TfLiteFloatArray* scale; TfLiteIntArray* zero_point; int quantized_dimension; } TfLiteAffineQuantization;

typedef struct {
  int type;
  union { float* f; int32_t* i32; int8_t* int8; char* raw; } data;
  TfLiteIntArray* dims;
  struct { float scale; int zero_point; } params;
  int allocation_type;
  size_t bytes;
  const char *allocation, *name, *delegate;
  int buffer_handle;
  bool data_is_stale, is_variable;
  struct { int type; void* params; } quantization;
  void *sparsity, *dims_signature;
} TfLiteTensor;

typedef struct {
  TfLiteIntArray *inputs, *outputs, *intermediates, *temporaries;
  void *user_data, *builtin_data;
  const void* custom_initial_data;
  int custom_initial_data_size;
} TfLiteNode;

typedef struct TfLiteContext TfLiteContext;
struct TfLiteContext {
  size_t tensors_size;
  TfLiteStatus (*GetExecutionPlan)(TfLiteContext*, TfLiteIntArray**);
  TfLiteTensor* tensors;
  void* impl_;
  TfLiteStatus (*ResizeTensor)(TfLiteContext*, TfLiteTensor*, TfLiteIntArray*);
  void (*ReportError)(TfLiteContext*, const char*, ...);
  TfLiteStatus (*AddTensors)(TfLiteContext*, int, int*);
  void *GetNodeAndRegistration, *ReplaceNodeSubsetsWithDelegateKernels;
  int recommended_num_threads;
  void* (*GetExternalContext)(TfLiteContext*, int);
};

typedef struct {
  void* (*init)(TfLiteContext*, const char*, size_t);
  void (*free)(TfLiteContext*, void*);
  TfLiteStatus (*prepare)(TfLiteContext*, TfLiteNode*);
  TfLiteStatus (*invoke)(TfLiteContext*, TfLiteNode*);
  void* profiling_string;
  int builtin_code;
  const char* custom_name;
  int version;
} TfLiteRegistration;

static TfLiteIntArray* TfLiteIntArrayCreate(int size) {
  TfLiteIntArray* array = malloc(sizeof(int) * (1 + size));
  array->size = size;
  return array;
}

static TfLiteIntArray* TfLiteIntArrayCopy(const TfLiteIntArray* array) {
  return memcpy(TfLiteIntArrayCreate(array->size), array, sizeof(int) * (1 + array->size));
}

#define TfLiteIntArrayFree free
