package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// renderedFile is the parts of one file, joined.
type renderedFile = rendererv1.RenderGroupResponse

func renderCommand() *cobra.Command {
	var only, folder, template string
	var stable bool
	cmd := &cobra.Command{
		Use:   "render group|ensemble ID",
		Short: "Print the files that a group's proxies or an ensemble's members run",
		Long: "Print the files that a group's proxies run: haproxy.cfg, and then its maps as comments.\n" +
			"With --template, print what that template would render from the live records, and its findings.\n" +
			"For an ensemble, print each member's zoo.cfg, myid and java.env.",
		Example: "  rattan render group default\n  rattan render group default --out /tmp/edge && haproxy -c -f /tmp/edge/haproxy.cfg\n" +
			"  rattan render group default --template haproxy.tmpl\n  rattan render ensemble main --file 1/zoo.cfg",
		Args: expectArgs(2, 2),
	}
	cmd.Flags().StringVar(&only, "file", "", "only the file of this `NAME`, such as haproxy.cfg or routes/http.map")
	cmd.Flags().StringVar(&folder, "out", "", "write the files into `DIR`, and print their names")
	cmd.Flags().StringVar(&template, "template", "", "try the template in `FILE` on the group's apps, and change nothing")
	cmd.Flags().BoolVar(&stable, "stable", false, "during a rollout, what the agents run that are not canaries")
	envflag.Scope(cmd, "file", "template")
	return connectedWithIDs(cmd, arguments{kinds: []kind{groupKind(), ensembleKind()}}, func(ctx context.Context, s *session, args []string) error {
		k, err := findKind(args[0], []kind{groupKind(), ensembleKind()})
		if err != nil {
			return err
		}
		render := func(ctx context.Context, id string) ([]*renderedFile, error) { return s.renderGroup(ctx, id, stable) }
		if k.collection == ensembleKind().collection {
			if render = s.renderEnsemble; template != "" {
				return errors.New("only a group has a template")
			}
		}
		if template == "" {
			files, err := render(ctx, args[1])
			if err != nil {
				return err
			}
			return s.printFiles(files, only, folder)
		}
		files, findings, err := s.previewTemplate(ctx, args[1], template)
		if err == nil {
			err = s.printFiles(files, only, folder, output.List("findings", findings))
		}
		if err != nil {
			return err
		}
		return s.concludePreview(findings)
	})
}

// printFiles prints all files or only one, or writes them into a folder. More goes into JSON and YAML.
func (s *session) printFiles(files []*renderedFile, only, folder string, more ...output.Member) (err error) {
	if only != "" && len(files) > 0 {
		files, err = onlyFile(files, only)
	}
	if err == nil && folder != "" {
		err = writeFiles(folder, files)
	}
	switch {
	case err != nil:
		return err
	case s.format != output.Tabular:
		return s.print(s.format.Object(append([]output.Member{output.List("files", files)}, more...)...))
	case folder != "":
		var names strings.Builder
		for _, file := range files {
			fmt.Fprintln(&names, output.Line(filepath.Join(folder, file.GetFile())))
		}
		return s.print(names.String(), nil)
	case only != "" && len(files) > 0:
		return s.print(printable(files[0].GetText()), nil)
	}
	return s.print(printable(oneConfig(files)), nil)
}

// printable keeps the output of a template with CRLF line ends a config, as HAProxy reads it.
func printable(text string) string { return output.Text(strings.ReplaceAll(text, "\r\n", "\n")) }

func (s *session) renderGroup(ctx context.Context, id string, stable bool) ([]*renderedFile, error) {
	stream, err := s.renderer.RenderGroup(ctx, &rendererv1.RenderGroupRequest{Id: id, Stable: stable})
	if err != nil {
		return nil, err
	}
	var files []*renderedFile
	parts := map[string][]string{}
	err = receiveAll(stream, func(part *rendererv1.RenderGroupResponse) {
		if parts[part.GetFile()] == nil {
			files = append(files, part)
		}
		parts[part.GetFile()] = append(parts[part.GetFile()], part.GetText())
	})
	for _, file := range files {
		file.Text = strings.Join(parts[file.GetFile()], "")
	}
	if len(files) > 0 && files[0].GetStage() == rendererv1.Stage_STAGE_CANARY {
		s.note("a rollout is under way, and only the canaries are sent these files; --stable shows what the other agents run")
	}
	return files, err
}

func (s *session) renderEnsemble(ctx context.Context, id string) (files []*renderedFile, err error) {
	stream, err := s.renderer.RenderEnsemble(ctx, &rendererv1.RenderEnsembleRequest{Id: id})
	if err != nil {
		return nil, err
	}
	err = receiveAll(stream, func(file *rendererv1.RenderEnsembleResponse) {
		files = append(files, &renderedFile{File: file.GetFile(), Text: file.GetText(), Position: file.GetPosition(), Digest: file.GetDigest()})
	})
	if err == nil {
		s.noteUnfinishedRoll(ctx, id)
	}
	return files, err
}

func onlyFile(files []*renderedFile, name string) ([]*renderedFile, error) {
	var names []string
	for _, file := range files {
		names = append(names, file.GetFile())
	}
	if i := slices.Index(names, name); i >= 0 {
		return files[i : i+1], nil
	}
	return nil, fmt.Errorf("there is no file %q; there are %s", name, strings.Join(names, ", "))
}

func writeFiles(folder string, files []*renderedFile) error {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	// The names come from the server, so they are kept inside the folder.
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range files {
		if err := root.MkdirAll(filepath.Dir(file.GetFile()), 0o750); err != nil {
			return err
		}
		if err := root.WriteFile(file.GetFile(), []byte(file.GetText()), 0o640); err != nil {
			return err
		}
	}
	return nil
}

// oneConfig shows every route, which are in the maps, in a text that still parses as a config.
// An ensemble's files are only put under their names.
func oneConfig(files []*renderedFile) string {
	var config, comments strings.Builder
	prefix := ""
	if slices.ContainsFunc(files, func(file *renderedFile) bool { return file.GetFile() == haproxycfg.ConfigFile }) {
		prefix = "#   "
	}
	for _, file := range files {
		if file.GetFile() == haproxycfg.ConfigFile {
			config.WriteString(file.GetText())
			continue
		}
		fmt.Fprintf(&comments, "\n# ---- %s ----\n", output.Line(file.GetFile()))
		for line := range strings.Lines(file.GetText()) {
			comments.WriteString(prefix + line)
		}
	}
	return strings.TrimPrefix(config.String()+comments.String(), "\n")
}
