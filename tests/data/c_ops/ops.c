/* Small ops that together use what litejit provides to a TfLiteRegistration. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lite.h"

#define IN(at) (&context->tensors[node->inputs->data[at]])
#define OUT(at) (&context->tensors[node->outputs->data[at]])
#define TEMPORARY(at) (&context->tensors[node->temporaries->data[at]])
#define STAGE(name) static TfLiteStatus name(TfLiteContext* context, TfLiteNode* node)
#define REGISTER(symbol, ...) \
  TfLiteRegistration* symbol(void) { static TfLiteRegistration made = {__VA_ARGS__}; return &made; }

int live_instances;

static int count(const TfLiteTensor* tensor) {
  int total = 1;
  for (int axis = 0; axis < tensor->dims->size; axis++) total *= tensor->dims->data[axis];
  return total;
}

static TfLiteStatus resize_flat(TfLiteContext* context, TfLiteTensor* tensor, int size) {
  TfLiteIntArray* dims = TfLiteIntArrayCreate(1);
  dims->data[0] = size;
  return context->ResizeTensor(context, tensor, dims);
}

STAGE(like_input) {
  if (OUT(0)->allocation_type != kTfLiteDynamic) OUT(0)->type = IN(0)->type;
  return context->ResizeTensor(context, OUT(0), TfLiteIntArrayCopy(IN(0)->dims));
}

STAGE(atan_invoke) {
  if (IN(0)->allocation_type == kTfLiteArenaRw && (size_t)IN(0)->data.raw % 64) return kTfLiteError;
  for (int i = 0; i < count(IN(0)); i++) OUT(0)->data.f[i] = atanf(IN(0)->data.f[i]);
  return kTfLiteOk;
}
REGISTER(Register_ATAN, .prepare = like_input, .invoke = atan_invoke, .custom_name = "Atan")

/* Adds its input, reversed and times the option, to a running total. Each kind of temporary takes a part,
   though the dynamic one only if the option is negative. */
typedef struct { float factor; int first; } Total;

static void* total_init(TfLiteContext* context, const char* buffer, size_t length) {
  Total* total = calloc(1, sizeof(Total));
  if (length == sizeof(float)) memcpy(&total->factor, buffer, length);
  context->AddTensors(context, 3, &total->first);
  live_instances++;
  return total;
}

static void total_free(TfLiteContext* context, void* total) {
  live_instances--;
  free(total);
}

STAGE(total_prepare) {
  int is_dynamic = ((Total*)node->user_data)->factor < 0;
  int kinds[] = {kTfLiteArenaRw, kTfLiteArenaRwPersistent, is_dynamic ? kTfLiteDynamic : kTfLiteArenaRw};
  context->AddTensors(context, 40, NULL); /* so that the tensors move */
  TfLiteIntArrayFree(node->temporaries);
  node->temporaries = TfLiteIntArrayCreate(3);
  for (int at = 0; at < 3; at++) {
    node->temporaries->data[at] = ((Total*)node->user_data)->first + at;
    TEMPORARY(at)->type = kTfLiteFloat32;
    TEMPORARY(at)->allocation_type = kinds[at];
    if (kinds[at] != kTfLiteDynamic && resize_flat(context, TEMPORARY(at), count(IN(0)))) return kTfLiteError;
  }
  return like_input(context, node);
}

STAGE(total_invoke) {
  int size = count(IN(0));
  if (resize_flat(context, TEMPORARY(2), size)) return kTfLiteError;
  float *reversed = TEMPORARY(0)->data.f, *total = TEMPORARY(1)->data.f, *scaled = TEMPORARY(2)->data.f;
  for (int i = 0; i < size; i++) reversed[i] = IN(0)->data.f[size - 1 - i];
  for (int i = 0; i < size; i++) scaled[i] = reversed[i] * ((Total*)node->user_data)->factor;
  for (int i = 0; i < size; i++) OUT(0)->data.f[i] = total[i] += scaled[i];
  return kTfLiteOk;
}
REGISTER(Register_TOTAL, total_init, total_free, total_prepare, total_invoke)

/* Of a matrix with one scale or one for each row or column. An optional constant is added to the result. */
STAGE(dequantize_prepare) {
  if (node->inputs->data[1] >= 0 && (IN(1)->allocation_type != kTfLiteMmapRo || IN(1)->data.f[0] < 0)) {
    context->ReportError(context, "%s must be a constant, and not negative", IN(1)->name);
    return kTfLiteError;
  }
  return context->ResizeTensor(context, OUT(0), TfLiteIntArrayCopy(IN(0)->dims));
}

STAGE(dequantize_invoke) {
  TfLiteAffineQuantization* affine = IN(0)->quantization.params;
  int width = IN(0)->dims->data[1];
  for (int i = 0; i < count(IN(0)); i++) {
    int at = affine->quantized_dimension ? i % width : i / width, has_one = affine->scale->size == 1;
    float scale = has_one ? IN(0)->params.scale : affine->scale->data[at];
    int zero_point = has_one ? IN(0)->params.zero_point : affine->zero_point->data[at];
    OUT(0)->data.f[i] = scale * (IN(0)->data.int8[i] - zero_point) + (node->inputs->data[1] < 0 ? 0 : IN(1)->data.f[0]);
  }
  return kTfLiteOk;
}
REGISTER(Register_DEQUANTIZE, .prepare = dequantize_prepare, .invoke = dequantize_invoke)

STAGE(make_dynamic) {
  OUT(0)->allocation_type = kTfLiteDynamic;
  return kTfLiteOk;
}

STAGE(positives_invoke) {
  int found = 0;
  for (int i = 0; i < count(IN(0)); i++) found += IN(0)->data.f[i] > 0;
  if (isnan(IN(0)->data.f[0])) raise(SIGINT);
  if (resize_flat(context, OUT(0), found)) return kTfLiteError;
  for (int i = found = 0; i < count(IN(0)); i++)
    if (IN(0)->data.f[i] > 0) OUT(0)->data.f[found++] = IN(0)->data.f[i];
  return kTfLiteOk;
}
REGISTER(Register_POSITIVES, .prepare = make_dynamic, .invoke = positives_invoke)
REGISTER(Register_NEVER_DYNAMIC, .prepare = like_input, .invoke = positives_invoke)

/* Copies the bytes of any type, strings included. */
STAGE(copy_invoke) {
  if (OUT(0)->allocation_type == kTfLiteDynamic) {
    OUT(0)->bytes = IN(0)->bytes;
    OUT(0)->data.raw = realloc(OUT(0)->data.raw, IN(0)->bytes);
  }
  memcpy(OUT(0)->data.raw, IN(0)->data.raw, IN(0)->bytes);
  return kTfLiteOk;
}
REGISTER(Register_COPY, .prepare = like_input, .invoke = copy_invoke)

/* Its first value says how to fail. */
STAGE(faulty_invoke) {
  TfLiteIntArray* plan;
  switch ((int)IN(0)->data.f[0]) {
    case 1:
      context->ReportError(context, "%s: %d %d %d %d %d %.1f %lld %g", IN(0)->name, 1, 2, 3, 4, 5, 0.5, 1LL << 40, 2.0);
      return kTfLiteError;
    case 2: return kTfLiteError;
    case 3: context->GetExecutionPlan(context, &plan); break;
    case 4: OUT(0)->data.raw = IN(0)->data.raw; return kTfLiteOk;
    case 5: return resize_flat(context, OUT(0), -1);
    case 6: if (!context->GetExternalContext(context, kTfLiteCpuBackendContext)) abort(); break;
    case 7: return context->AddTensors(context, 100, NULL);
    case 8: /* as SetTensorToDynamic and TfLiteTensorRealloc do */
      if (OUT(0)->allocation_type != kTfLiteDynamic) OUT(0)->data.raw = NULL;
      OUT(0)->allocation_type = kTfLiteDynamic;
      break;
    case 10: raise(SIGINT); /* and go on */
    case 11: context->ReportError(context, "only a warning"); break;
    case 12: raise(SIGINT); return kTfLiteError;
  }
  return copy_invoke(context, node);
}
REGISTER(Register_FAULTY, .prepare = like_input, .invoke = faulty_invoke)

/* It sizes its output only when the input's size is new. */
static void* zero_init(TfLiteContext* context, const char* buffer, size_t length) { return calloc(1, sizeof(int)); }
static void plain_free(TfLiteContext* context, void* data) { free(data); }

STAGE(lazy_prepare) {
  int* size = node->user_data;
  if (*size == count(IN(0))) return kTfLiteOk;
  return resize_flat(context, OUT(0), *size = count(IN(0)));
}
REGISTER(Register_LAZY, zero_init, plain_free, lazy_prepare, copy_invoke)

/* It copies a constant of the model only once, into a persistent output. */
STAGE(once_prepare) {
  if (IN(0)->allocation_type == kTfLiteMmapRo) OUT(0)->allocation_type = kTfLiteArenaRwPersistent;
  return like_input(context, node);
}

STAGE(once_invoke) {
  return IN(0)->allocation_type == kTfLiteMmapRo && (*(int*)node->user_data)++ ? kTfLiteOk : copy_invoke(context, node);
}
REGISTER(Register_ONCE, zero_init, plain_free, once_prepare, once_invoke)

STAGE(nothing) { return kTfLiteOk; }
REGISTER(Register_IDLE, .prepare = make_dynamic, .invoke = nothing)
REGISTER(Register_EMPTY, .prepare = nothing)
