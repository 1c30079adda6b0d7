// Folderstore is a Velero plugin that keeps backups in a folder, so that the tests need no object storage. A
// BackupStorageLocation names it as the provider berth.sched/folder, and gives the folder as "root" in its config.
package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/vmware-tanzu/velero/pkg/plugin/framework"
)

func main() {
	newStore := func(logrus.FieldLogger) (any, error) { return &store{}, nil }
	framework.NewServer().RegisterObjectStore("berth.sched/folder", newStore).Serve()
}

// store has a folder for each bucket, and in that a file for each key.
type store struct {
	root string
}

func (s *store) Init(config map[string]string) error {
	if s.root = config["root"]; s.root == "" {
		return errors.New("the location's config has no root")
	}
	return nil
}

func (s *store) file(bucket, key string) string {
	return filepath.Join(s.root, bucket, key)
}

// PutObject writes outside the bucket and then renames, so that no reader sees a part of an object.
func (s *store) PutObject(bucket, key string, body io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(s.file(bucket, key)), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(s.root, "partial-")
	if err != nil {
		return err
	}
	_, err = io.Copy(partial, body)
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), s.file(bucket, key))
}

func (s *store) ObjectExists(bucket, key string) (bool, error) {
	_, err := os.Stat(s.file(bucket, key))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (s *store) GetObject(bucket, key string) (io.ReadCloser, error) {
	return os.Open(s.file(bucket, key))
}

func (s *store) DeleteObject(bucket, key string) error {
	return os.Remove(s.file(bucket, key))
}

func (s *store) ListObjects(bucket, prefix string) ([]string, error) {
	var keys []string
	err := fs.WalkDir(os.DirFS(s.file(bucket, "")), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
		return err
	})
	// A bucket has no folder until its first object is written.
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return keys, err
}

func (s *store) ListCommonPrefixes(bucket, prefix, delimiter string) ([]string, error) {
	keys, err := s.ListObjects(bucket, prefix)
	var prefixes []string
	for _, key := range keys {
		if next, _, found := strings.Cut(key[len(prefix):], delimiter); found {
			prefixes = append(prefixes, prefix+next+delimiter)
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes), err
}

func (*store) CreateSignedURL(string, string, time.Duration) (string, error) {
	return "", errors.New("a folder has no URLs")
}
