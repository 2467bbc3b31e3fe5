//go:build !amd64

package activity

func newerForm(number int) int { return number }
