package kernels

// pattern gives a class to the kernels of one library. A name matches if it has any of the parts, which are in lower case.
type pattern struct {
	class   Class
	library string
	parts   string
}

// patterns is tried in order, so the more exact come first: attention and convolutions are often built of matrix products,
// and their names say both. Parts have spaces between them. One that begins with ^ must begin the name.
var patterns = []pattern{
	{Communication, "NCCL, RCCL", "ncclkernel nccldevkernel ncclsymk nccldevfunc rcclgenerickernel rcclkernel msccl"},
	{Communication, "DeepEP, NVSHMEM", "deep_ep:: dpsk::ep:: nvshmem"},
	{Communication, "vLLM, PyTorch, Transformer Engine", "cross_device_reduce all_reduce_kernel allreduce_ all_gather_kernel quickreduce userbuffers_"},

	{Optimizer, "PyTorch, Apex", "multi_tensor_apply adam_ adamw adamfunctor fusedadam lamb_ sgd_ adagrad rmsprop lpnorm_cleanup"},

	{Layout, "FBGEMM", "split_embedding ::permute_"},
	{Other, "FBGEMM, whose own name is no matrix product", "fbgemm"},

	// The rest of these names lists the operators that were fused, whichever of them the kernel serves.
	{Reduction, "Triton", "^triton_red_ ^triton_per_"},
	{Elementwise, "Triton", "^triton_poi_ ^triton_for_"},

	{Elementwise, "FlashInfer", "applyrotary"},
	{Attention, "FlashAttention", "sage_fwd flash_fwd flash_bwd flash:: flashattn flash_attn flash_mla flashinfer::batch flashinfer::single"},
	{Attention, "CUTLASS, cuDNN, TensorRT", "fmha _sdpa_ mha_fwd mha_bwd mha_fprop mha_bprop"},
	{Layout, "vLLM", "reshape_and_cache concat_and_cache"},
	{Attention, "Triton, vLLM, ROCm", "attn_fwd attn_bwd attention ^bwd_kernel_d mla_decode _fwd_grouped_kernel_stage aiter::pa_"},

	{Convolution, "Triton", "^triton_tem_fused_conv"},
	{GEMM, "Triton", "^triton_tem_ ^triton_mm"},

	{Layout, "cuDNN", "nchwtonhwc nhwctonchw tensortransform converttensor addpadding nchwtofolded foldednhwc"},
	{Layout, "ROCm", "batched_transpose subtensoropwith"},
	{Reduction, "cuDNN, ROCm", "bn_fw_ bn_bw_ batchnorm batch_norm"},
	{Convolution, "cuDNN, CUTLASS", "fprop dgrad wgrad convolve implicit_gemm implicitgemm winograd scudnn cudnn_ cudnn::cnn:: cudnn::gemm::"},
	{Convolution, "cuDNN, by FFT", "fft2d_ pointwise_mult_and_sum_complex"},
	{Convolution, "PyTorch", "conv_depthwise conv1d conv2d conv3d im2col col2im vol2col col2vol"},
	{Convolution, "ROCm", "^igemm_fwd ^igemm_bwd ^igemm_wrw naive_conv miopensp3asmconv miopenconv grouped_conv im2d2col im3d2col"},

	{GEMM, "cuBLAS", "gemm gemv nvjet_ splitkreduce cublaslt::"},
	{GEMM, "CUTLASS, Triton, vLLM", "matmul ^bmm_ _mm_kernel fused_moe_kernel marlin"},
	{GEMM, "ROCm", "^cijk_ _cijk_ wvsplitk aiter::fmoe"},

	{Reduction, "XLA", "^input_reduce reduce_fusion reduce_window_fusion ^wrapped_reduce"},
	{Layout, "XLA", "^input_transpose ^wrapped_transpose ^wrapped_concatenate ^wrapped_slice ^wrapped_pad"},
	{Layout, "XLA", "transpose_fusion concatenate_fusion slice_fusion pad_fusion gather_fusion scatter_fusion"},
	{Elementwise, "XLA", "_fusion ^fusion_ ^wrapped_"},

	{Reduction, "PyTorch, Apex, CUB", "reduce_kernel reduction devicereduce softmax layer_norm layernorm rms_norm rmsnorm groupnorm group_norm"},
	{Reduction, "PyTorch, Apex, Transformer Engine", "rowwisemoments gammabeta computegradinput ln_fwd ln_bwd nll_loss cross_entropy _pool pooling"},
	{Layout, "PyTorch", "catarraybatchedcopy transpose permute index_elementwise indexselect scatter_gather gather_kernel roll_cuda_kernel"},
	{Elementwise, "PyTorch", "elementwise_kernel fused_dropout masked_scale ^fused_ op_generic_tensor"},
	{Elementwise, "vLLM, Transformer Engine", "act_and_mul rotary_embedding fused_rope"},
}

// These say how a GEMM, a convolution or attention multiplies. They are tried in this order.
const (
	// narrowTypes are the marks of inputs with 16 bits or fewer, and otherTypes those of doubles and integers.
	narrowTypes = "half bfloat16 bf16 f16 fp16 hgemm h884 h1688 h16816 s884 s16816 e4m3 e5m2 fp8 _hhs_ _bbs_ _hss_ _bss_"
	otherTypes  = "double dgemm zgemm ^igemm _igemm f64 d884 int8 _i8"
	// Turing's kernels for 16 bits are named s1688 too, but have fp16 in their names.
	tf32Kernels = "tf32 tensorop_s1688"
	// Tensile writes FP32 as S. Those run on AMD's matrix cores, at a fraction of the rate for 16 bits, as TF32 does.
	tensileFP32Kernels   = "_s_b_ _sb_ _s_mt"
	tensorCoreKernels    = "tensorop wmma hmma gmma s1688"
	fp32AttentionKernels = "fmha_cutlassf_f32 fmha_cutlassb_f32 attentionkernel<float attentionbackwardkernel<cutlass::arch::sm80,float"
	plainFP32Kernels     = "sgemm scudnn _ffma _simt wgrad_alg0_engine wgrad_alg1_engine dgrad_engine dgrad2d_alg1 _float_engine"
)

// fusedKernels come from a compiler that has already joined what it could.
const fusedKernels = "^triton_ fusion ^fused_ ^wrapped_ nvfuser act_and_mul rotary_embedding fused_rope"

// waitingKernels use few blocks because they only wait.
const waitingKernels = "spin_kernel sleep delay_kernel delaykernel barrier wait_ waitkernel"

// origins tell the program's framework from its kernels' names. The first that matches counts.
var origins = []struct {
	origin Origin
	parts  string
}{
	{PyTorch, "at::native:: at_cuda_detail:: c10:: ^triton_poi_ ^triton_red_ ^triton_per_"},
	{JAX, "^gemm_fusion ^wrapped_ ^fusion_ xla::"},
	{OpenMP, "^nvkernel_ ^__omp_offloading $_omp_fn"},
	{OpenACC, "^__pgi_uacc ^__nv_acc _gpu__red"},
}
