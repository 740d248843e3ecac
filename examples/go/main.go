// Parses a batch on an exparse server, with nothing but generated stubs. docs/reference/api.md builds it.
//
//	go run main.go 127.0.0.1:50051
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"os"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "exparse/v1"
)

// gRPC itself repeats a call while the server is away or overloaded, and spreads calls over the
// replicas. The server tells it not to repeat a request that is past a size limit.
const serviceConfig = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"methodConfig": [{
		"name": [{"service": "exparse.v1.ParserService"}],
		"waitForReady": true,
		"retryPolicy": {
			"maxAttempts": 5, "initialBackoff": "0.05s", "maxBackoff": "1s", "backoffMultiplier": 3,
			"retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]
		}
	}]
}`

var config = &pb.Config{Features: []*pb.FeatureSpec{
	{Name: proto.String("age"), Dtype: "int64"},
	{Name: proto.String("tags"), Dtype: "string", Layout: &pb.FeatureSpec_VarLen{VarLen: &pb.VarLen{}}},
}}

func ints(values ...int64) *pb.Feature {
	return &pb.Feature{Kind: &pb.Feature_Int64List{Int64List: &pb.Int64List{Value: values}}}
}

func words(values ...[]byte) *pb.Feature {
	return &pb.Feature{Kind: &pb.Feature_BytesList{BytesList: &pb.BytesList{Value: values}}}
}

// A real program gets its records serialized, from a feature store or a log.
func record(features map[string]*pb.Feature) []byte {
	serialized, err := proto.Marshal(&pb.Example{Features: &pb.Features{Feature: features}})
	if err != nil {
		log.Fatal(err)
	}
	return serialized
}

// A batch's tensors are regions of one buffer.
type batch struct {
	regions map[string]*pb.TensorRegion
	buffer  []byte
}

func (b batch) content(name string) []byte {
	region := b.regions[name]
	return b.buffer[region.Offset : region.Offset+region.Size]
}

// integers reads an int64 tensor, at whatever width the server has stored it.
func (b batch) integers(name string) []int64 {
	content, order := b.content(name), binary.LittleEndian
	switch b.regions[name].StoredDtype {
	case pb.DataType_DATA_TYPE_UINT8:
		return widen(content, 1, func(p []byte) uint8 { return p[0] })
	case pb.DataType_DATA_TYPE_INT8:
		return widen(content, 1, func(p []byte) int8 { return int8(p[0]) })
	case pb.DataType_DATA_TYPE_UINT16:
		return widen(content, 2, order.Uint16)
	case pb.DataType_DATA_TYPE_INT16:
		return widen(content, 2, func(p []byte) int16 { return int16(order.Uint16(p)) })
	case pb.DataType_DATA_TYPE_UINT32:
		return widen(content, 4, order.Uint32)
	case pb.DataType_DATA_TYPE_INT32:
		return widen(content, 4, func(p []byte) int32 { return int32(order.Uint32(p)) })
	}
	return widen(content, 8, order.Uint64)
}

func widen[T int8 | int16 | int32 | uint8 | uint16 | uint32 | uint64](
	content []byte, width int, read func([]byte) T) []int64 {
	values := make([]int64, len(content)/width)
	for i := range values {
		values[i] = int64(read(content[i*width:]))
	}
	return values
}

// strings gives slices of the buffer, so it copies none of their bytes.
func (b batch) strings(name string) [][]byte {
	count := int64(1)
	for _, size := range b.regions[name].Shape {
		count *= size
	}
	content, offsets := b.content(name), b.buffer[b.regions[name].StringOffsets:]
	values := make([][]byte, count)
	for i := range values {
		start, end := binary.LittleEndian.Uint32(offsets[4*i:]), binary.LittleEndian.Uint32(offsets[4*i+4:])
		values[i] = content[start:end]
	}
	return values
}

// A parser may be used from many goroutines.
type parser struct {
	stub     pb.ParserServiceClient
	configID atomic.Value
}

// parse sends the config's ID once it is known. It sends the config itself before that, and when a
// server does not know the ID, as after a restart.
func (p *parser) parse(records ...[]byte) (batch, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	request := &pb.ParseRequest{
		Records:        records,
		Encoding:       pb.Encoding_ENCODING_SHARED_BUFFER,
		NarrowIntegers: true,
	}
	var response *pb.ParseResponse
	var err error
	id, isKnown := p.configID.Load().(string)
	if isKnown {
		request.Source = &pb.ParseRequest_ConfigId{ConfigId: id}
		response, err = p.stub.Parse(ctx, request)
	}
	if !isKnown || status.Code(err) == codes.NotFound {
		request.Source = &pb.ParseRequest_Config{Config: config}
		response, err = p.stub.Parse(ctx, request)
	}
	if err != nil {
		return batch{}, err
	}
	p.configID.Store(response.ConfigId)
	regions := map[string]*pb.TensorRegion{}
	for _, output := range response.Outputs {
		regions[output.Name] = output.GetRegion()
	}
	return batch{regions, response.Buffer}, nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: main HOST:PORT")
	}
	connection, err := grpc.Dial(os.Args[1], grpc.WithInsecure(),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	client := &parser{stub: pb.NewParserServiceClient(connection)}

	first := record(map[string]*pb.Feature{"age": ints(31), "tags": words([]byte("news"), []byte("sport"))})
	second := record(map[string]*pb.Feature{"age": ints(58), "tags": words([]byte("music"))})
	tensors, err := client.parse(first, second)
	if err != nil {
		log.Fatal(err)
	}
	for row, age := range tensors.integers("age") {
		fmt.Printf("age[%d] = %d\n", row, age)
	}
	// A sparse tensor has a pair of indices for each value: its record, and its position there.
	indices := tensors.integers("tags/indices")
	for i, tag := range tensors.strings("tags/values") {
		fmt.Printf("tags[%d, %d] = %s\n", indices[2*i], indices[2*i+1], tag)
	}

	// The second of these has no age, which the config requires.
	_, err = client.parse(first, record(nil))
	for _, detail := range status.Convert(err).Details() {
		if failure, ok := detail.(*pb.Error); ok {
			fmt.Printf("record %d, feature %s: %s\n", failure.GetRecordIndex(), failure.GetFeature(), failure.Reason)
		}
	}
}
