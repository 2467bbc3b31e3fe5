package kernels

import (
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestNamesGiveTheirClassAndPrecision(t *testing.T) {
	for _, c := range []struct {
		name      string
		class     Class
		precision Precision
	}{
		{"ampere_sgemm_128x64_nn", GEMM, PlainFP32},
		{"sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize64x256x8_stage3_warpsize1x4x1_ffma_aligna4", GEMM, PlainFP32},
		{"void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_256x128_32x3_nn_align1>(T1::Params)", GEMM, TF32},
		{"void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_nn_align1>(T1::Params)", GEMM, AsFastAsKnown},
		{"turing_fp16_s1688gemm_fp16_128x128_ldg8_relu_f2f_tn", GEMM, AsFastAsKnown},
		{"nvjet_sm90_tst_128x256_64x4_2x1_v_bz_coopA_NTN", GEMM, AsFastAsKnown},
		{"Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT128x256x32", GEMM, AsFastAsKnown},
		{"gemm_fusion_dot_6", GEMM, AsFastAsKnown},
		{"triton_tem_fused_mm_3", GEMM, AsFastAsKnown},
		{"sm80_xmma_fprop_implicit_gemm_indexed_tf32f32_tf32f32_f32_nhwckrsc_nchw", Convolution, TF32},
		{"void cudnn::detail::dgrad_engine<float, 512, 6>(int)", Convolution, PlainFP32},
		{"void convolveNd_dgrad_float_engine<__half, 3, 512>(int)", Convolution, AsFastAsKnown},
		{"igemm_wrw_gtcx3_nhwc_bf16_bx0_ex1", Convolution, AsFastAsKnown},
		{"fmha_cutlassB_f32_aligned_64x64_k64_sm80(PyTorchMemEffAttention::AttentionBackwardKernel<float>::Params)", Attention, FP32Attention},
		{"void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, cutlass::bfloat16_t>>(Flash_fwd_params)", Attention, AsFastAsKnown},
		{"cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7", Attention, AsFastAsKnown},
		{"void at::native::vectorized_elementwise_kernel<4, at::native::GeluCUDAKernelImpl>(int)", Elementwise, AsFastAsKnown},
		{"triton_poi_fused_convolution_relu_2", Elementwise, AsFastAsKnown},
		{"loop_add_fusion", Elementwise, AsFastAsKnown},
		{"triton_red_fused_native_layer_norm_1", Reduction, AsFastAsKnown},
		{"void cudnn::bn_fw_tr_1C11_kernel_NCHW<float>(cudnnTensorStruct)", Reduction, AsFastAsKnown},
		{"input_reduce_fusion_4", Reduction, AsFastAsKnown},
		{"void cudnn::ops::nchwToNhwcKernel<float>(cudnn::ops::nchw2nhwc_params_t<T3>)", Layout, AsFastAsKnown},
		{"void at::native::multi_tensor_apply_kernel<TensorListMetadata<4>, FusedAdamMathFunctor>(T1)", Optimizer, AsFastAsKnown},
		{"ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)", Communication, AsFastAsKnown},
		{"void deep_ep::internode::dispatch<false, 8>(int4*)", Communication, AsFastAsKnown},
		{"void fbgemm_gpu::bounds_check(at::Tensor)", Other, AsFastAsKnown},
		{"triton_poi_fused__scaled_dot_product_flash_attention_cat_10", Elementwise, AsFastAsKnown},
		{"triton_tem_fused_convolution_5", Convolution, AsFastAsKnown},
		{"input_reduce_select_fusion", Reduction, AsFastAsKnown},
		{"wrapped_transpose", Layout, AsFastAsKnown},
		{"Cijk_Ailk_Bljk_S_B_Bias_HA_S_SAV_UserArgs_MT64x64x16", GEMM, TF32},
		{"_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi64EEEvPT0_", Reduction, AsFastAsKnown},
		{"hadamard(float*)", Other, AsFastAsKnown},
	} {
		traits := Describe(c.name)
		Equal(t, "the class of "+c.name, traits.Class.Key(), c.class.Key())
		Equal(t, "the precision of "+c.name, traits.Precision, c.precision)
	}
}

func TestNamesGiveTheirOrigin(t *testing.T) {
	for name, want := range map[string]Origin{
		"main_46_gpu": OpenACC, "main_48_gpu__red": OpenACC, "nvkernel_solve_F1L204_2": OpenMP, "loop_add_fusion": JAX,
		"void at::native::reduce_kernel<512>(T3)": PyTorch, "saxpy_gpu(int)": "", "sensor_fusion_update": "",
	} {
		Equal(t, name, Describe(name).Origin, want)
	}
}

func TestShortNamesStayRecognisable(t *testing.T) {
	for _, c := range [][2]string{
		{"void fill<(int)128>(float*)", "fill<128>"},
		{"ampere_sgemm_128x64_nn", "ampere_sgemm_128x64_nn"},
		{"saxpy(int, float)", "saxpy"},
		{"void at::native::(anonymous namespace)::kernel<4, at::native::Add<float>>(int, T2)", "kernel<Add>"},
		{
			"void at::native::elementwise_kernel<128, 4, at::native::gpu_kernel_impl_nocast<at::native::BinaryFunctor<c10::BFloat16, " +
				"at::native::binary_internal::MulFunctor<float>>>(at::TensorIteratorBase&, T1 const&)::{lambda(int)#1}>(int, T3)",
			"elementwise_kernel<MulFunctor>",
		},
		{
			"void xmma_cudnn::gemm::kernel<xmma_cudnn::implicit_gemm::dgrad::Kernel_traits<xmma_cudnn::Ampere_hmma_tf32_traits>>(T1::Params)",
			"kernel<dgrad, Ampere_hmma_tf32_traits>",
		},
		{"std::enable_if<(((8)>(0))), void>::type vllm::rms_norm<8>(float*)", "rms_norm<8>"},
		{"void deep_ep::internode::dispatch<false>(int4*)", "deep_ep::dispatch<false>"},
	} {
		Equal(t, c[0], ShortName(c[0]), c[1])
	}
}

func TestAnyNameIsShortenedToNoMoreThanItself(t *testing.T) {
	pieces := []string{"void ", "kernel", "elementwise_kernel", "<", ">", "(", ")", "::", ", ", "Add", "(int)4", "std::enable_if<", ">::type ", "\xff"}
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(5000) {
		var name strings.Builder
		for range random.IntN(12) {
			name.WriteString(pieces[random.IntN(len(pieces))])
		}
		if short := ShortName(name.String()); len(short) > name.Len()+len(", >") || Describe(name.String()).Class >= Classes {
			t.Fatalf("%q gives %q", name.String(), short)
		}
	}
}

func TestMangledNamesAreMadeReadable(t *testing.T) {
	Equal(t, "a whole one", ShortName("_ZN3hip5scaleIfLi4EEEvPT_"), "scale<float, 4>")
	Equal(t, "one that was cut short", ShortName("_ZN2ck6device11kernel_convINS_34Gridw"), "kernel_conv")
}
