// Parses a batch on an exparse server, with nothing but generated stubs. docs/api.md builds it.
//
//	go run main.go 127.0.0.1:50051
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "exparse/v1"
)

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

// parse returns the batch's tensors by name. The server compiles the config only the first time.
func parse(client pb.ParserServiceClient, records ...[]byte) (map[string]*pb.Tensor, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	response, err := client.Parse(ctx, &pb.ParseRequest{
		Source:   &pb.ParseRequest_Config{Config: config},
		Records:  records,
		Encoding: pb.Encoding_ENCODING_VALUES,
	}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	tensors := map[string]*pb.Tensor{}
	for _, output := range response.GetOutputs() {
		tensors[output.Name] = output.GetTensor()
	}
	return tensors, err
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: main HOST:PORT")
	}
	connection, err := grpc.Dial(os.Args[1], grpc.WithInsecure())
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	client := pb.NewParserServiceClient(connection)

	first := record(map[string]*pb.Feature{"age": ints(31), "tags": words([]byte("news"), []byte("sport"))})
	second := record(map[string]*pb.Feature{"age": ints(58), "tags": words([]byte("music"))})
	tensors, err := parse(client, first, second)
	if err != nil {
		log.Fatal(err)
	}
	for row, age := range tensors["age"].Int64Val {
		fmt.Printf("age[%d] = %d\n", row, age)
	}
	// A sparse tensor has a pair of indices for each value: its record, and its position there.
	indices := tensors["tags/indices"].Int64Val
	for i, tag := range tensors["tags/values"].StringVal {
		fmt.Printf("tags[%d, %d] = %s\n", indices[2*i], indices[2*i+1], tag)
	}

	// The second of these has no age, which the config requires.
	_, err = parse(client, first, record(nil))
	for _, detail := range status.Convert(err).Details() {
		if failure, ok := detail.(*pb.Error); ok {
			fmt.Printf("record %d, feature %s: %s\n", failure.GetRecordIndex(), failure.GetFeature(), failure.Reason)
		}
	}
}
