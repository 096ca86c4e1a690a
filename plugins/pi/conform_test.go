package pi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestConformance(t *testing.T) {
	inBothModes(t, "conformance", func(t *testing.T, mode string) {
		sdktest.Conform(t, sdktest.Subject{Executor: New(), Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
			says := strings.Replace(says(scene.Text, "stop"), `"role"`, `"provider":"mock","model":"rev-pro","responseModel":"`+scene.Model+`","role"`, 1)
			f := fake{State: proState, Models: revPro, Stream: says + settle}
			if scene.End != mockmodel.Finished {
				f.Stream = `{"type":"message_update","assistantMessageEvent":{"type":"text_delta","delta":"` + scene.Text + `"}}` + "\n"
				f.Then = map[mockmodel.End]string{mockmodel.Cut: "kill", mockmodel.Hang: "hang"}[scene.End]
			}
			own := f.setup(t, mode)
			setup.Model, setup.Options = own.Model, own.Options
			return func() bool { _, err := os.Stat(filepath.Join(own.Scratch, "fake.seen")); return err == nil }
		}})
	})
}
