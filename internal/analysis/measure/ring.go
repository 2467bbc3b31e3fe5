package measure

import "iter"

// ring keeps the last limit values that it was given.
type ring[T any] struct {
	values []T
	limit  int
	// next is the place of the oldest, once the ring is full.
	next, added int
}

func (r *ring[T]) add(value T) {
	r.added++
	if len(r.values) < r.limit {
		r.values = append(r.values, value)
		return
	}
	r.values[r.next] = value
	r.next++
	if r.next == r.limit {
		r.next = 0
	}
}

func (r *ring[T]) hasWrapped() bool { return r.added > len(r.values) }

// all yields the oldest first.
func (r *ring[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range r.values {
			if !yield(r.values[(r.next+i)%len(r.values)]) {
				return
			}
		}
	}
}
