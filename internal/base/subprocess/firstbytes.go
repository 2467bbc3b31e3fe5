package subprocess

// FirstBytes bounds what root keeps of the output of a user's process.
type FirstBytes []byte

func (b *FirstBytes) Write(data []byte) (int, error) {
	const limit = 1000
	room := limit - len(*b)
	*b = append(*b, data[:min(len(data), room)]...)
	return len(data), nil
}
