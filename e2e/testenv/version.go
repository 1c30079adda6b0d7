package testenv

import (
	"os"

	"k8s.io/apimachinery/pkg/util/version"
)

// Versioned is the name of a program's build for the minor version in $BERTH_KUBERNETES, such as 1.37. Without that
// variable, the oldest version runs, whose programs have no suffix.
func Versioned(program string) string {
	if minor := os.Getenv("BERTH_KUBERNETES"); minor != "" {
		return program + "-" + minor
	}
	return program
}

// AtLeast tells whether the API server has this minor version or a later one.
func (f *Fixture) AtLeast(minor string) bool {
	f.T.Helper()
	info, err := f.Client.Discovery().ServerVersion()
	f.Must(err)
	return version.MustParse(info.GitVersion).AtLeast(version.MustParse(minor))
}
