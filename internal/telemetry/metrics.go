package telemetry

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// maxRecorded bounds the series that outlive their subject, as those of a deleted group do.
	maxRecorded = 20_000
	// readTimeout is below Prometheus's default patience, so that a hung HAProxy costs only its own metrics.
	readTimeout = 8 * time.Second
)

// Labels are the values of a metric's labels, in the order of its description.
type Labels [3]string

// Point is one series at one time.
type Point struct {
	Labels Labels
	// Value is, of a histogram, the sum.
	Value float64
	// Buckets, of a histogram, counts what fell at or below each of Bounds and above the one before.
	Buckets *[len(Bounds) + 1]uint64
}

type seriesKey struct {
	metric Metric
	labels Labels
}

func labelsOf(values []string) (labels Labels) {
	copy(labels[:], values)
	return labels
}

// series returns a recorded series. The caller holds mu.
func (t *Telemetry) series(m Metric, labels []string) *Point {
	key := seriesKey{m, labelsOf(labels)}
	if t.recorded[key] == nil && len(t.recorded) >= maxRecorded {
		key.labels = Labels{Other, Other, Other}
	}
	point := t.recorded[key]
	if point == nil {
		point = &Point{Labels: key.labels}
		t.recorded[key] = point
	}
	return point
}

// Other is the value of a label whose real value is not among the known ones.
const Other = "other"

// Add adds to a counter.
func (t *Telemetry) Add(m Metric, n float64, labels ...string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.series(m, labels).Value += n
}

// Observe adds a time to a histogram.
func (t *Telemetry) Observe(m Metric, took time.Duration, labels ...string) {
	if t == nil {
		return
	}
	bucket, _ := slices.BinarySearch(Bounds[:], took.Seconds())
	t.mu.Lock()
	defer t.mu.Unlock()
	point := t.series(m, labels)
	if point.Buckets == nil {
		point.Buckets = new([len(Bounds) + 1]uint64)
	}
	point.Value += took.Seconds()
	point.Buckets[bucket]++
}

type collector struct {
	part Part
	read func(context.Context, *Reading)
}

// Collect has a function add to each reading, also to the last one after its part has stopped. It
// runs only when metrics are scraped or exported, and never beside another.
func (t *Telemetry) Collect(part Part, read func(context.Context, *Reading)) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.collectors = append(t.collectors, collector{part, read})
}

// Reading is all metrics at one time.
type Reading struct {
	// Points has the series of each metric, sorted.
	Points [len(Catalogue)][]Point
	// Since, for a part whose counters can start anew while the process runs, is when they last did.
	Since map[Part]time.Time
	parts map[Part]bool
}

// Put adds a series, which must not be there already.
func (r *Reading) Put(m Metric, value float64, labels ...string) {
	r.Points[m] = append(r.Points[m], Point{Labels: labelsOf(labels), Value: value})
}

// PutBool is Put with 1 for true.
func (r *Reading) PutBool(m Metric, value bool, labels ...string) {
	if value {
		r.Put(m, 1, labels...)
	} else {
		r.Put(m, 0, labels...)
	}
}

// PutAll adds a series for each set of labels.
func (r *Reading) PutAll(m Metric, values map[Labels]float64) {
	for labels, value := range values {
		r.Put(m, value, labels[:]...)
	}
}

// Read takes a reading. It fails only if ctx ends while another is being taken.
func (t *Telemetry) Read(ctx context.Context) (*Reading, error) {
	r := &Reading{Since: map[Part]time.Time{}, parts: map[Part]bool{}}
	if t == nil {
		return r, nil
	}
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	t.mu.Lock()
	collectors := t.collectors
	for key, recorded := range t.recorded {
		point := *recorded
		if point.Buckets != nil {
			point.Buckets = new(*point.Buckets)
		}
		r.Points[key.metric] = append(r.Points[key.metric], point)
	}
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for _, c := range collectors {
		r.parts[c.part] = true
		c.read(ctx, r)
	}
	for _, points := range r.Points {
		slices.SortFunc(points, func(a, b Point) int { return slices.Compare(a.Labels[:], b.Labels[:]) })
	}
	return r, nil
}

// EnumLabel spells STATE_LIVE as "live".
func EnumLabel(value protoreflect.Enum) string {
	known := value.Descriptor().Values().ByNumber(value.Number())
	if known == nil {
		return Other
	}
	_, name, _ := strings.Cut(string(known.Name()), "_")
	return strings.ToLower(name)
}
