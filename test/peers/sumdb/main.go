// Holds a ledger to golang.org/x/mod/sumdb. It reads a case as JSON, and exits with the first fault that it finds.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type ledger struct {
	VerifierKey string
	// Each receipt without its transcript, and its inclusion proof under the last checkpoint.
	Records    [][]byte
	Inclusions []tlog.RecordProof
	// Each checkpoint, and its consistency proof with the last.
	Checkpoints   []string
	Consistencies []tlog.TreeProof
}

func must[Result any](result Result, err error) Result {
	if err != nil {
		log.Fatal(err)
	}
	return result
}

func main() {
	var given ledger
	must(0, json.NewDecoder(os.Stdin).Decode(&given))

	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, err error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return
	})
	for index, record := range given.Records {
		stored = append(stored, must(tlog.StoredHashes(int64(index), record, reader))...)
	}
	size := int64(len(given.Records))
	root := must(tlog.TreeHash(size, reader))

	verifier := must(note.NewVerifier(given.VerifierKey))
	for at, text := range given.Checkpoints {
		var origin, encodedRoot string
		var oldSize int64
		must(fmt.Sscanf(must(note.Open([]byte(text), note.VerifierList(verifier))).Text, "%s\n%d\n%s\n", &origin, &oldSize, &encodedRoot))
		oldRoot := must(tlog.ParseHash(encodedRoot))
		if origin != verifier.Name() || oldRoot != must(tlog.TreeHash(oldSize, reader)) {
			log.Fatalf("the checkpoint of size %d has another origin or root", oldSize)
		}
		must(0, tlog.CheckTree(given.Consistencies[at], size, root, oldSize, oldRoot))
	}
	for index, proof := range given.Inclusions {
		must(0, tlog.CheckRecord(proof, size, root, int64(index), tlog.RecordHash(given.Records[index])))
	}
	fmt.Printf("%d checkpoints and %d records hold\n", len(given.Checkpoints), len(given.Inclusions))
}
