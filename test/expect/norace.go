//go:build !race

package expect

const underRaceDetector = false
