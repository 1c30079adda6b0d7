package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// RepoRoot finds the repository round the working directory.
func RepoRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "wit", "scheduler.wit")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside Berth's repository")
}

// Dist finds something that scripts/build writes, such as "berth", in $BERTH_DIST or else the repository's dist.
func Dist(name string) (string, error) {
	return generated("BERTH_DIST", "dist", name, "run scripts/build")
}

// Tool finds something that scripts/install-csi writes, such as "crds", in $BERTH_TOOLS or else the repository's .tools.
func Tool(name string) (string, error) {
	return generated("BERTH_TOOLS", ".tools", name, "run scripts/install-csi")
}

// generated finds a file in the folder that a variable names, or else in one of the repository's.
func generated(variable, folder, name, advice string) (string, error) {
	dir := os.Getenv(variable)
	if dir == "" {
		root, err := RepoRoot()
		if err != nil {
			return "", fmt.Errorf("cannot find %s; set %s: %w", name, variable, err)
		}
		dir = filepath.Join(root, folder)
	}
	return existing(dir, name, advice)
}

// Guest finds a test guest, such as "flaky", in $BERTH_TEST_GUESTS.
func Guest(name string) (string, error) {
	const advice = "run `scripts/build-test-guests DIR` and set BERTH_TEST_GUESTS=DIR"
	dir := os.Getenv("BERTH_TEST_GUESTS")
	if dir == "" {
		return "", fmt.Errorf("cannot find the test guest %s; %s", name, advice)
	}
	return existing(dir, name+".wasm", advice)
}

func existing(dir, name, advice string) (string, error) {
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w; %s", err, advice)
	}
	return filepath.Abs(path)
}

// WriteRevision replaces a file with berth.wasm, made different by an empty custom section, and returns its digest.
func WriteRevision(path string, revision int) (string, error) {
	original, err := Dist("berth.wasm")
	if err != nil {
		return "", err
	}
	component, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	name := strconv.Itoa(revision)
	component = append(append(component, 0, byte(1+len(name)), byte(len(name))), name...)
	return Digest(component), ReplaceFile(path, component)
}

// Digest is what Berth reports for a component.
func Digest(component []byte) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(component))
}

// ReplaceFile lets no reader see a part of the content.
func ReplaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".next", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".next", path)
}
