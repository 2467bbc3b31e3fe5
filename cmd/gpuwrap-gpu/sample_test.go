package main

import (
	"math"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// samplerOf samples a card, or its slice if it has one, without DCGM.
func samplerOf(t *testing.T, card nvml.Device, missingSymbols ...string) *sampler {
	useDriver(t, missingSymbols, card)
	u := describe(0, card)
	if u.MIG {
		u = u.slices()[0]
	}
	return newSamplers("off", []unit{u})[0]
}

func TestASampleIsInPlainUnits(t *testing.T) {
	sample := samplerOf(t, newCard("GPU-a")).sample()
	Equal(t, "the utilisation", sample.Values[job.Utilization], 90)
	Equal(t, "the bytes, without the driver's", sample.Values[job.Memory], 1000)
	Equal(t, "the watts", sample.Values[job.Power], 250)
	Equal(t, "the degrees", sample.Values[job.Temperature], 65)
	Equal(t, "the source of activity", sample.ActivityFrom, "")
	Equal(t, "why there is none", sample.Unknown[job.SMActivity], "DCGM was not asked")
}

func TestAnUnknownMetricIsExplainedOnceAndIsNotZero(t *testing.T) {
	for result, reason := range map[nvml.Return]string{
		nvml.ERROR_NOT_SUPPORTED: "this GPU does not report it",
		nvml.ERROR_GPU_IS_LOST:   "NVML: ERROR_GPU_IS_LOST",
	} {
		card := newCard("GPU-a")
		card.GetPowerUsageFunc = func() (uint32, nvml.Return) { return 0, result }
		s := samplerOf(t, card)
		first := s.sample()
		_, hasValue := first.Values[job.Power]
		Equal(t, "it has a value", hasValue, false)
		Equal(t, "the reason", first.Unknown[job.Power], reason)
		Equal(t, "the reason in the next sample", s.sample().Unknown[job.Power], "")
	}
}

func TestAnOldDriverIsNotAskedWhatItLacks(t *testing.T) {
	card := newCard("GPU-a")
	// The mock panics at a call that it has no function for.
	card.GetMemoryInfo_v2Func = nil
	card.GetCurrentClocksEventReasonsFunc = nil
	card.GetTotalEnergyConsumptionFunc = nil
	card.GetCurrentClocksThrottleReasonsFunc = answer(uint64(nvml.ClocksEventReasonSwPowerCap))
	missing := []string{"nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetTotalEnergyConsumption"}
	sample := samplerOf(t, card, missing...).sample()
	Equal(t, "the bytes, by the older call", sample.Values[job.Memory], 1500)
	Equal(t, "the throttling, by the older call", sample.Values[job.PowerThrottle], 100)
	Contains(t, sample.Unknown[job.Energy], "too old")
}

func TestThrottlingIsToldApartByItsCause(t *testing.T) {
	for _, c := range []struct {
		name                     string
		reasons                  uint64
		power, thermal, hardware float64
	}{
		{"an idle GPU", nvml.ClocksEventReasonGpuIdle, 0, 0, 0},
		{"the power cap", nvml.ClocksEventReasonSwPowerCap, 100, 0, 0},
		{"heat, by software", nvml.ClocksEventReasonSwThermalSlowdown, 0, 100, 0},
		{"heat, by hardware", nvml.ClocksThrottleReasonHwThermalSlowdown | nvml.ClocksThrottleReasonHwSlowdown, 0, 100, 0},
		{"the power brake", nvml.ClocksThrottleReasonHwPowerBrakeSlowdown | nvml.ClocksThrottleReasonHwSlowdown, 0, 0, 100},
	} {
		t.Run(c.name, func(t *testing.T) {
			card := newCard("GPU-a")
			card.GetCurrentClocksEventReasonsFunc = answer(c.reasons)
			values := samplerOf(t, card).sample().Values
			Equal(t, "power", values[job.PowerThrottle], c.power)
			Equal(t, "thermal", values[job.ThermalThrottle], c.thermal)
			Equal(t, "hardware", values[job.HardwareThrottle], c.hardware)
		})
	}
}

func TestMetersCountFromTheFirstSample(t *testing.T) {
	card := newCard("GPU-a")
	s := samplerOf(t, card)
	first := s.sample().Values
	Equal(t, "the joules at first", first[job.Energy], 0)
	Equal(t, "ECC errors from before", first[job.ECCCorrected], 0)
	card.GetTotalEnergyConsumptionFunc = answer(uint64(9_400_000))
	for second := 1; second < slowEvery; second++ {
		Equal(t, "the joules, estimated from 250 W", s.sample().Values[job.Energy], float64(250*second))
	}
	Equal(t, "the joules, read anew", s.sample().Values[job.Energy], 2400)
}

func TestASliceHasItsCardsPowerAndNoUtilisation(t *testing.T) {
	sample := samplerOf(t, newSlicedCard("")).sample()
	Equal(t, "the UUID", sample.UUID, "MIG-a")
	Equal(t, "the watts", sample.Values[job.Power], 250)
	Contains(t, sample.Unknown[job.Utilization], "MIG")
}

func TestASliceHearsOnlyItsOwnXids(t *testing.T) {
	const anotherSlice = 8
	const ownSlice = 9
	events := make(chan nvml.EventData, 3)
	events <- nvml.EventData{GpuInstanceId: anotherSlice, EventData: 13}
	events <- nvml.EventData{GpuInstanceId: ownSlice, EventData: 31}
	events <- nvml.EventData{GpuInstanceId: math.MaxUint32, EventData: 79}
	set := &mock.EventSet{WaitFunc: func(uint32) (nvml.EventData, nvml.Return) { return <-events, nvml.SUCCESS }}
	replace(t, &nvml.EventSetCreate, answer[nvml.EventSet](set))
	card := newSlicedCard("")
	card.RegisterEventsFunc = func(uint64, nvml.EventSet) nvml.Return { return nvml.SUCCESS }
	s := samplerOf(t, card)
	samples := make(chan gpu.Sample)
	s.watchXids(samples)
	Equal(t, "the slice's Xid", (<-samples).Xids[0], 31)
	Equal(t, "the whole card's", (<-samples).Xids[0], 79)
	Equal(t, "the count", s.sample().Values[job.XidErrors], 2)
}

// useGPM gives a card GPM, whose SM activity is 40 and whose other metrics are unknown.
func useGPM(t *testing.T, card *mock.Device) {
	card.GpmQueryDeviceSupportFunc = answer(nvml.GpmSupport{IsSupportedDevice: 1})
	replace(t, &nvml.GpmMetricsGet, func(request *nvml.GpmMetricsGetType) nvml.Return {
		for i := range request.NumMetrics {
			switch metric := &request.Metrics[i]; nvml.GpmMetricId(metric.MetricId) {
			case nvml.GPM_METRIC_SM_UTIL:
				metric.Value = 40
			case nvml.GPM_METRIC_ANY_TENSOR_UTIL:
				metric.Value = math.NaN()
			default:
				metric.NvmlReturn = uint32(nvml.ERROR_NOT_SUPPORTED)
			}
		}
		return nvml.SUCCESS
	})
}

func TestGPMNeedsTwoSamplesInARow(t *testing.T) {
	card := newCard("GPU-a")
	useGPM(t, card)
	result := nvml.SUCCESS
	card.GpmSampleGetFunc = func(nvml.GpmSample) nvml.Return { return result }
	s := samplerOf(t, card)
	Equal(t, "the first sample's source", s.sample().ActivityFrom, "")

	second := s.sample()
	Equal(t, "the second's source", second.ActivityFrom, "gpm")
	Equal(t, "the SM activity", second.Values[job.SMActivity], 40)
	Equal(t, "a NaN", second.Unknown[job.TensorActivity], "GPM gave no number")
	Equal(t, "a metric that failed", second.Unknown[job.DRAMActivity], "this GPU does not report it")
	calls := card.GpmSampleGetCalls()
	Equal(t, "the second sample overwrote the first", calls[0].GpmSample == calls[1].GpmSample, false)

	result = nvml.ERROR_NO_PERMISSION
	Equal(t, "a failure", s.sample().Unknown[job.SMActivity], "GPM: ERROR_NO_PERMISSION")
	result = nvml.SUCCESS
	Equal(t, "the source just after it", s.sample().ActivityFrom, "")
}

func TestGPMSamplesASliceThroughItsCard(t *testing.T) {
	card := newSlicedCard("")
	useGPM(t, card)
	card.GpmMigSampleGetFunc = func(int, nvml.GpmSample) nvml.Return { return nvml.SUCCESS }
	samplerOf(t, card).sample()
	Equal(t, "the instance", card.GpmMigSampleGetCalls()[0].N, 9)
	Contains(t, samplerOf(t, card, "nvmlGpmMigSampleGet").sample().Unknown[job.SMActivity], "FUNCTION_NOT_FOUND")
}

func TestAFailureOfGPMIsExplained(t *testing.T) {
	card := newCard("GPU-a")
	useGPM(t, card)
	card.GpmSampleGetFunc = func(nvml.GpmSample) nvml.Return { return nvml.SUCCESS }
	replace(t, &nvml.GpmMetricsGet, func(*nvml.GpmMetricsGetType) nvml.Return { return nvml.ERROR_UNKNOWN })
	s := samplerOf(t, card)
	s.sample()
	Equal(t, "without metrics", s.sample().Unknown[job.SMActivity], "GPM: ERROR_UNKNOWN")
	Contains(t, samplerOf(t, card, "nvmlGpmSampleAlloc").sample().Unknown[job.SMActivity], "FUNCTION_NOT_FOUND")
}
