package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/manifest"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const stdinName = "<stdin>"

// input is the manifests that a command is given.
type input struct {
	paths       []string
	ignoreEtags bool
	documents   []*manifest.Document
}

func (in *input) addFileFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&in.paths, "file", "f", nil, "a manifest `FILE`, a folder of them, or - for standard input; may be repeated")
}

func (in *input) addFlags(cmd *cobra.Command) {
	in.addFileFlag(cmd)
	cmd.Flags().BoolVar(&in.ignoreEtags, "ignore-etags", false, "write an export even if the store has changed or is another; its derived ACLs are left out")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("give each manifest with -f, as in -f %s", args[0])
		}
		return nil
	}
}

// read parses every manifest, and reports the mistakes of all.
func (in *input) read(ctx context.Context, s *session) error {
	if len(in.paths) == 0 {
		return errors.New("give a manifest with -f FILE, or -f - for standard input")
	}
	var mistakes []*typesv1.Finding
	seen := map[string]bool{}
	for _, path := range in.paths {
		files, err := manifestFiles(path)
		if err != nil {
			return err
		}
		hasRecords := false
		for _, name := range files {
			if seen[name] {
				hasRecords = true
				continue
			}
			seen[name] = true
			data, err := readInterruptibly(ctx, name, s.stdin)
			if err != nil {
				return err
			}
			done := s.busy("reading " + name)
			file, err := manifest.Parse(name, data)
			done()
			if refusal, ok := errors.AsType[*manifest.Error](err); ok {
				mistakes, hasRecords = append(mistakes, refusal.Findings...), true
				continue
			} else if err != nil {
				return err
			}
			in.documents = append(in.documents, file.Documents...)
			hasRecords = hasRecords || file.HasList || len(file.Documents) > 0
		}
		if !hasRecords {
			if path == "-" {
				path = stdinName
			}
			return fmt.Errorf("%s has no records", path)
		}
	}
	if len(mistakes) > 0 {
		return s.refuse(&typesv1.Findings{Findings: mistakes})
	}
	return nil
}

// manifestFiles lists the files that a value of -f means. Hidden ones are passed over: editors
// leave them, and Kubernetes mounts each file of a ConfigMap a second time under "..data".
func manifestFiles(path string) ([]string, error) {
	if path == "-" {
		return []string{stdinName}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	if !info.IsDir() {
		return []string{filepath.Clean(path)}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case err != nil:
			return fmt.Errorf("cannot read %s: %w", path, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no .yaml, .yml or .json files", path)
	}
	return files, err
}

// readInterruptibly lets Ctrl-C end a read from a terminal or a pipe, which nothing can cancel.
func readInterruptibly(ctx context.Context, name string, stdin io.Reader) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = readManifest(name, stdin)
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, errors.New("interrupted")
	}
}

func readManifest(name string, from io.Reader) ([]byte, error) {
	if name != stdinName {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	// One byte more is enough for Parse to refuse it.
	return io.ReadAll(io.LimitReader(from, manifest.MaxSize+1))
}

// records returns what is to be written.
func (in *input) records() []*registryv1.Record {
	dropped := []protoreflect.Name{"status"}
	if in.ignoreEtags {
		dropped = append(dropped, "etag")
	}
	records := make([]*registryv1.Record, 0, len(in.documents))
	for _, document := range in.documents {
		if !in.ignoreEtags || !isDerived(document) {
			records = append(records, record.Wrap(record.Without(record.Unwrap(document.Record), dropped...)))
		}
	}
	return records
}

func isDerived(document *manifest.Document) bool {
	return document.Record.GetAcl().GetSource() == record.SourceRegistry && strings.HasPrefix(document.Name.ID, record.ReservedPrefix)
}

// locate gives the server's findings about these records their file and line.
func (in *input) locate(findings []*typesv1.Finding) {
	if len(findings) == 0 {
		return
	}
	named := make(map[string][]*manifest.Document, len(in.documents))
	for _, document := range in.documents {
		name := document.Name.String()
		named[name] = append(named[name], document)
	}
	repeats := map[string]int{}
	for _, f := range findings {
		documents := named[f.GetRecord()]
		if len(documents) == 0 {
			continue
		}
		f.File, f.Line = documents[0].Locate(f.GetField())
		switch {
		case f.GetCode() == string(finding.RecordRepeated) && len(documents) > 1:
			f.Message += fmt.Sprintf(" (first at %s:%d)", f.GetFile(), f.GetLine())
			repeats[f.GetRecord()]++
			f.File, f.Line = documents[min(repeats[f.GetRecord()], len(documents)-1)].Locate(f.GetField())
		case f.GetCode() == string(finding.EtagStale):
			f.Fix = "get the record again, or pass --ignore-etags to write over what is stored"
		}
	}
}
