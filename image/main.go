// Command image makes a container image of Berth's programs, and pushes it. scripts/image runs it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	version := flag.String("version", "", "Berth's version, for the label")
	licence := flag.String("licence", "", "the path of Berth's licence")
	flag.Parse()
	if err := run(*version, *licence, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "scripts/image:", err)
		os.Exit(2)
	}
}

func run(version, licence string, args []string) error {
	if len(args) < 2 {
		return errors.New("it takes a reference and the programs")
	}
	// A forgotten host must not send the image to Docker Hub.
	tag, err := name.NewTag(args[0], name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%q is not of the form HOST/REPOSITORY:TAG: %w", args[0], err)
	}
	system, err := systemFiles(args[1:])
	if err != nil {
		return err
	}
	own := files{"/usr/share/doc/berth/LICENSE": licence}
	for _, program := range args[1:] {
		own[filepath.Join(programFolder, filepath.Base(program))] = program
	}
	image, err := assemble(version, system, own)
	if err != nil {
		return err
	}
	if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("cannot push %s: %w", tag, err)
	}
	digest, err := image.Digest()
	if err == nil {
		fmt.Printf("%s@%s\n", tag, digest)
	}
	return err
}

// assemble sets what the Dockerfile does.
func assemble(version string, layers ...files) (v1.Image, error) {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       "65532:65532",
			Entrypoint: []string{"berth"},
			Env:        []string{"PATH=" + programFolder, "SSL_CERT_FILE=" + certificates},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "Berth",
				"org.opencontainers.image.licenses": "Apache-2.0",
				"org.opencontainers.image.version":  version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	for _, content := range layers {
		layer, err := tarball.LayerFromOpener(content.open,
			tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, err
		}
	}
	return image, nil
}
