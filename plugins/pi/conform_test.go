package pi

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestConformance(t *testing.T) {
	inBothModes(t, "conformance", func(t *testing.T, mode string) {
		sdktest.Conform(t, sdktest.Subject{Executor: New(),
			Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
				says := strings.Replace(says(scene.Text, "stop"), `"role"`,
					`"provider":"mock","model":"rev-pro","responseModel":"`+scene.Model+`","role"`, 1)
				f := fake{State: proState, Models: revPro, Stream: says + settle}
				if scene.End != mockmodel.Finished {
					f.Stream = `{"type":"message_update","assistantMessageEvent":{"type":"text_delta","delta":"` +
						scene.Text + `"}}` + "\n"
					f.Then = scene.End
				}
				seen := f.install(t, mode, setup)
				return func() bool { return strings.Contains(seen().Input, "empanel-task") }
			}})
	})
}
