package otlp

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/rattan-dev/rattan/internal/telemetry"
	"github.com/rattan-dev/rattan/internal/version"
)

// producer gives the SDK the very reading that /metrics shows.
type producer struct{ *telemetry.Telemetry }

func (p producer) Produce(ctx context.Context) ([]metricdata.ScopeMetrics, error) {
	reading, err := p.Read(ctx)
	if err != nil {
		return nil, err
	}
	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: telemetry.Scope, Version: version.String()}}
	for m, points := range reading.Points {
		if len(points) == 0 {
			continue
		}
		d := telemetry.Catalogue[m]
		since, restarts := reading.Since[d.Part]
		if !restarts {
			since = p.Started
		}
		scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: d.Name, Description: d.Help, Unit: unit(d.Name), Data: aggregation(d, points, since)})
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

func unit(name string) string {
	switch name = strings.TrimSuffix(name, "_total"); {
	case strings.HasSuffix(name, "_seconds"):
		return "s"
	case strings.HasSuffix(name, "_bytes"):
		return "By"
	}
	return ""
}

func aggregation(d telemetry.Description, points []telemetry.Point, since time.Time) metricdata.Aggregation {
	now := time.Now()
	if d.Kind == telemetry.Histogram {
		histogram := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
		for _, point := range points {
			converted := metricdata.HistogramDataPoint[float64]{
				Attributes: attributes(d, point), StartTime: since, Time: now, Sum: point.Value, Bounds: telemetry.Bounds[:], BucketCounts: point.Buckets[:],
			}
			for _, n := range point.Buckets {
				converted.Count += n
			}
			histogram.DataPoints = append(histogram.DataPoints, converted)
		}
		return histogram
	}
	converted := make([]metricdata.DataPoint[float64], len(points))
	for i, point := range points {
		converted[i] = metricdata.DataPoint[float64]{Attributes: attributes(d, point), StartTime: since, Time: now, Value: point.Value}
	}
	if d.Kind == telemetry.Counter {
		return metricdata.Sum[float64]{DataPoints: converted, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
	}
	return metricdata.Gauge[float64]{DataPoints: converted}
}

func attributes(d telemetry.Description, point telemetry.Point) attribute.Set {
	pairs := make([]attribute.KeyValue, len(d.Labels))
	for i, name := range d.Labels {
		pairs[i] = attribute.String(name, point.Labels[i])
	}
	return attribute.NewSet(pairs...)
}
