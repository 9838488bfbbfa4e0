package line

// ordered is an element of a heap, which keeps track of its own index there.
type ordered[T any] interface {
	precedes(other T) bool
	setIndex(i int)
}

// A heapOf implements heap.Interface.
type heapOf[T ordered[T]] []T

func (h heapOf[T]) Len() int           { return len(h) }
func (h heapOf[T]) Less(i, j int) bool { return h[i].precedes(h[j]) }

func (h heapOf[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].setIndex(i)
	h[j].setIndex(j)
}

func (h *heapOf[T]) Push(x any) {
	x.(T).setIndex(len(*h))
	*h = append(*h, x.(T))
}

func (h *heapOf[T]) Pop() any {
	old := *h
	last := old[len(old)-1]
	clear(old[len(old)-1:])
	*h = old[:len(old)-1]
	return last
}
