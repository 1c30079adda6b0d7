package main

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	programFolder = "/usr/local/bin"
	certificates  = "/etc/ssl/certs/ca-certificates.crt"
)

// files maps paths in the image to paths on this machine.
type files map[string]string

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// systemFiles are all that the programs need of this machine: their libraries, and the CA certificates.
func systemFiles(programs []string) (files, error) {
	listed, err := exec.Command("ldd", programs...).CombinedOutput()
	if err != nil || strings.Contains(string(listed), "not found") {
		return nil, fmt.Errorf("ldd cannot find the programs' libraries: %v\n%s", err, listed)
	}
	needed := files{certificates: certificates}
	for _, match := range libraryPath.FindAllStringSubmatch(string(listed), -1) {
		needed[match[1]] = match[1]
	}
	return needed, nil
}

func (f files) open() (io.ReadCloser, error) {
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(f.write(tar.NewWriter(writer))) }()
	return reader, nil
}

// write leaves out times and owners, so that the same files give the same digest.
func (f files) write(archive *tar.Writer) error {
	folders := map[string]bool{}
	for name := range f {
		for folder := path.Dir(name); folder != "/"; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder[1:] + "/", Mode: 0o755}); err != nil {
			return err
		}
	}
	var written []writtenFile
	for _, name := range slices.Sorted(maps.Keys(f)) {
		info, err := os.Stat(f[name])
		if err != nil {
			return err
		}
		header := &tar.Header{Name: name[1:], Mode: 0o644, Size: info.Size()}
		if info.Mode()&0o100 != 0 {
			header.Mode = 0o755
		}
		var content []byte
		if i := slices.IndexFunc(written, func(other writtenFile) bool { return os.SameFile(other.info, info) }); i >= 0 {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, written[i].name, 0
		} else if content, err = os.ReadFile(f[name]); err != nil {
			return err
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
		written = append(written, writtenFile{header.Name, info})
	}
	return archive.Close()
}

type writtenFile struct {
	name string
	info os.FileInfo
}
