package wire

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/rpc/pb"
)

// fill gives every field its own value, so that one which the protocol lacks or mixes up is noticed.
func fill(v reflect.Value, next *int64) {
	*next++
	switch v.Kind() {
	case reflect.String:
		v.SetString(strings.Repeat("x", int(*next)))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(*next)
	case reflect.Float64:
		v.SetFloat(float64(*next) + 0.5)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), next)
	case reflect.Map:
		v.Set(reflect.ValueOf(map[executor.State]int{executor.Running: int(*next)}))
	case reflect.Struct:
		if t, ok := v.Addr().Interface().(*time.Time); ok {
			*t = time.UnixMilli(*next)
			return
		}
		for _, field := range v.Fields() {
			fill(field, next)
		}
	case reflect.Interface: // a logger does not travel
	default:
		panic("cannot fill a " + v.Type().String())
	}
}

func roundTrip[T any, M proto.Message](t *testing.T, to func(T) M, from func(M) T) {
	var value T
	fill(reflect.ValueOf(&value).Elem(), new(int64))
	encoded, err := proto.Marshal(to(value))
	require.NoError(t, err)
	decoded := to(value)
	require.NoError(t, proto.Unmarshal(encoded, decoded))
	assert.Equal(t, value, from(decoded))
}

func TestEveryFieldCrossesTheWire(t *testing.T) {
	roundTrip(t, Config, FromConfig)
	roundTrip(t, Task, FromTask)
	roundTrip(t, Status, FromStatus)
	roundTrip(t, Attempt, FromAttempt)
	roundTrip(t, Info, FromInfo)
	roundTrip(t, Planned, FromPlanned)
}

func TestUnsetIsNotZero(t *testing.T) {
	for _, faults := range []*int{nil, new(0)} {
		task := executor.Task{Retry: executor.Retry{Faults: faults}}
		assert.Equal(t, task, FromTask(Task(task)))
	}
	assert.Zero(t, FromTask(&pb.Task{}))
	assert.Zero(t, FromAttempt(Attempt(executor.Attempt{})))
}

func TestChunksFitTheDefaultMessageLimit(t *testing.T) {
	tasks := slices.Repeat([]executor.Task{{Script: strings.Repeat("x", 900<<10)}, {}}, 10)
	count := 0
	for chunk := range Chunks(tasks, Task, Size) {
		size := 0
		for _, task := range chunk {
			size, count = size+Size(task), count+1
		}
		assert.Less(t, size, 4<<20)
	}
	assert.Equal(t, len(tasks), count)
}
