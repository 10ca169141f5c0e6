// Our declaration of ONNX Runtime's interface, against its own header. Compiling this is the test.
#include <onnxruntime_c_api.h>

#include "../../hosts/onnxruntime/abi.hpp"

namespace twofour::ort {

#define SAME_SLOT(name) static_assert(name::kSlot * sizeof(void*) == offsetof(OrtApi, name))
SAME_SLOT(CreateStatus);
SAME_SLOT(GetErrorMessage);
SAME_SLOT(CreateCustomOpDomain);
SAME_SLOT(CustomOpDomain_Add);
SAME_SLOT(AddCustomOpDomain);
SAME_SLOT(GetTensorMutableData);
SAME_SLOT(GetTensorElementType);
SAME_SLOT(GetDimensionsCount);
SAME_SLOT(GetDimensions);
SAME_SLOT(GetTensorTypeAndShape);
SAME_SLOT(KernelInfoGetAttribute_int64);
SAME_SLOT(KernelInfoGetAttribute_string);
SAME_SLOT(KernelContext_GetInput);
SAME_SLOT(KernelContext_GetOutput);
SAME_SLOT(ReleaseStatus);
SAME_SLOT(ReleaseTensorTypeAndShapeInfo);
SAME_SLOT(KernelInfo_GetInputCount);
SAME_SLOT(KernelInfo_GetInputName);
SAME_SLOT(KernelInfo_GetNodeName);
SAME_SLOT(KernelInfoGetConstantInput_tensor);
SAME_SLOT(KernelContext_ParallelFor);

#define SAME_FIELD(ours, theirs) \
  static_assert(offsetof(Operator, ours) == offsetof(OrtCustomOp, theirs))
SAME_FIELD(version, version);
SAME_FIELD(name, GetName);
SAME_FIELD(provider, GetExecutionProviderType);
SAME_FIELD(input_type, GetInputType);
SAME_FIELD(inputs, GetInputTypeCount);
SAME_FIELD(output_type, GetOutputType);
SAME_FIELD(outputs, GetOutputTypeCount);
SAME_FIELD(destroy, KernelDestroy);
SAME_FIELD(input_presence, GetInputCharacteristic);
SAME_FIELD(output_presence, GetOutputCharacteristic);
SAME_FIELD(input_memory, GetInputMemoryType);
SAME_FIELD(create, CreateKernelV2);
SAME_FIELD(compute, KernelComputeV2);
SAME_FIELD(first_opset, GetStartVersion);
SAME_FIELD(last_opset, GetEndVersion);
static_assert(offsetof(Entrance, release) == offsetof(OrtApiBase, GetVersionString));

#define SAME_NUMBER(ours, theirs) static_assert(static_cast<int>(ours) == (theirs))
SAME_NUMBER(Element::any, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
SAME_NUMBER(Element::f32, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
SAME_NUMBER(Element::u8, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
SAME_NUMBER(Element::i8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8);
SAME_NUMBER(Element::f16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16);
SAME_NUMBER(Element::bf16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16);
SAME_NUMBER(Presence::required, INPUT_OUTPUT_REQUIRED);
SAME_NUMBER(Presence::optional, INPUT_OUTPUT_OPTIONAL);
SAME_NUMBER(Failure::general, ORT_FAIL);

}  // namespace twofour::ort
