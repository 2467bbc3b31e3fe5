package gpu

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func information(uuid string, minor int, excluded string) string {
	const form = "Model: \t\t NVIDIA A100\nIRQ:   \t\t 44\nGPU UUID: \t %s\nBus Location: \t 0000:07:00.0\nDevice Minor: \t %d\nGPU Excluded:\t %s\n"
	return fmt.Sprintf(form, uuid, minor, excluded)
}

func TestTheDriverListsTheCardsInNVMLsOrder(t *testing.T) {
	cards := FromDriver(Tree(t, map[string]string{
		"proc/driver/nvidia/gpus/0000:b7:00.0/information":    information("GPU-????????-????", 0, "No"),
		"proc/driver/nvidia/gpus/0000:4e:00.0/information":    information("GPU-excluded", 2, "Yes"),
		"proc/driver/nvidia/gpus/0000:07:00.0/information":    information("GPU-a", 1, "No"),
		"proc/driver/nvidia/capabilities/gpu0/mig/gi9/access": "",
	}))
	Equal(t, "cards", len(cards), 2)
	Equal(t, "the first one's UUID", cards[0].UUID, "GPU-a")
	Equal(t, "its minor", cards[0].Minor, 1)
	Equal(t, "its model", cards[0].Name, "NVIDIA A100")
	Equal(t, "it has slices", cards[0].MIG, false)
	Equal(t, "the second one's index", cards[1].Index, 1)
	Equal(t, "its UUID", cards[1].UUID, "")
	Equal(t, "it has slices", cards[1].MIG, true)
	Equal(t, "cards of a driver that gives no minors", len(FromDriver(Tree(t, map[string]string{"proc/driver/nvidia/gpus/a/information": "Model: x"}))), 0)
}

func TestAnUnaskedCardHasGPMIfItsTwinHas(t *testing.T) {
	asked := Device{Name: "H100", GPM: true}
	Equal(t, "a twin", AllHaveGPM([]Device{asked, {Name: "H100", Unasked: true}}), true)
	Equal(t, "another model", AllHaveGPM([]Device{asked, {Name: "A100", Unasked: true}}), false)
	Equal(t, "an unknown model", AllHaveGPM([]Device{{GPM: true}, {Unasked: true}}), false)
}

func TestAColdCardsMeterIsNotTrusted(t *testing.T) {
	_, known := EnergyOf([]Device{{UUID: "GPU-a", Energy: new(5.0), StartTime: time.Second}}, "GPU-a")
	Equal(t, "it is known", known, false)
}

func TestTheEarlyListComesWithAnErrorIfNoAnswerFollows(t *testing.T) {
	const early = `{"devices":[{"uuid":"GPU-a","unasked":true}],"early":true}` + "\n"
	devices, err := parseInventory([]byte(early))
	Fails(t, err, io.ErrUnexpectedEOF.Error())
	Equal(t, "the cards", len(devices), 1)
	devices, err = parseInventory([]byte(early + `{"devices":null,"error":"NVML is not installed"}`))
	Fails(t, err, "not installed")
	Equal(t, "the cards without NVML", len(devices), 0)
}

func TestAnswersSurviveWhateverALibraryPrints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"warning", "\n", "\n", "{", "}", "null", "42", "{}", `{"error":"a log"}`, "\x00\xff", `"`, strings.Repeat("x", maxLine+1) + "\n"}
	noise := func() (text string) {
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	inventory, err := json.Marshal(Inventory{Devices: node})
	Must(t, err)
	for range Rounds(400) {
		devices, err := parseInventory([]byte(noise() + string(inventory) + "\n" + noise()))
		Must(t, err)
		Equal(t, "devices", len(devices), len(node))
		var heard string
		stream := noise() + `{"uuid":"a"}` + "\n" + noise() + `{"uuid":"b"}` + "\n" + noise()
		ReadSamples(strings.NewReader(stream), func(sample Sample, _ []byte) { heard += "<" + sample.UUID + ">" })
		Equal(t, "samples", heard, "<a><b>")
	}
}

// Whatever the order, asking for the wanted cards alone must name them as asking for all does.
func TestAskingForFewerCardsChangesNoName(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range Rounds(2000) {
		count := 2 + random.IntN(7)
		var all, seen []Device
		hasList := random.IntN(2) == 0
		for index, minor := range random.Perm(count) {
			all = append(all, Device{Index: index, Minor: minor, UUID: fmt.Sprint("GPU-", index)})
			seen = append(seen, Device{Index: index, Minor: -1, Unasked: true})
			if hasList {
				seen[index].Minor = minor
			}
		}
		gres := slurm.GRES{Detector: []string{"", "nvml", "nvidia", "full"}[random.IntN(4)]}
		gres.AutoDetect = gres.Detector != ""
		for _, minor := range random.Perm(count)[:random.IntN(count+1)] {
			gres.Files = append(gres.Files, fmt.Sprint("/dev/nvidia", minor))
		}
		given := slurm.GPUs{Count: 1, Positions: []int{random.IntN(count)}}
		wanted := WantedOf(Allocated(given), gres)
		for range count {
			if index, isNeeded := wanted.Next(seen); isNeeded {
				seen[index] = all[index]
			}
		}
		got := Allocated(given)
		Identify(got, seen, gres)
		want := Allocated(given)
		Identify(want, all, gres)
		Equal(t, fmt.Sprintf("GPU %v of %+v under %+v", given.Positions, all, gres), uuids(got), uuids(want))
	}
}
