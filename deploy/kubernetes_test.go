package deploy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lapse/lapse/internal/app"
	"github.com/lapse/lapse/internal/settings"
)

func roles(t *testing.T, path string) (all []app.Role) {
	t.Helper()
	type pod struct {
		Spec struct{ Containers []struct{ Args []string } }
	}
	args := decode[struct{ Spec struct{ Template pod } }](t, path).Spec.Template.Spec.Containers[0].Args
	for name := range strings.SplitSeq(args[len(args)-1], ",") {
		all = append(all, app.Role(name))
	}
	return all
}

func TestManifestsRunEveryRoleAndKeepTheAPIFreeOfTheBroker(t *testing.T) {
	t.Parallel()
	api := roles(t, "kubernetes/api.yaml")
	if slices.Contains(api, app.Publisher) || slices.Contains(api, app.Consumer) {
		t.Errorf("with the roles %v, the api pods are unready whenever the broker is down", api)
	}
	if all := append(api, roles(t, "kubernetes/consumer.yaml")...); !slices.Equal(all, app.AllRoles()) {
		t.Errorf("the deployments run %v, want %v", all, app.AllRoles())
	}
}

func TestManifestsNameOnlyRealSettings(t *testing.T) {
	t.Parallel()
	file := decode[struct {
		Maps []struct{ Literals []string } `yaml:"configMapGenerator"`
	}](t, "kubernetes/kustomization.yaml")
	for _, literal := range file.Maps[0].Literals {
		name, _, _ := strings.Cut(literal, "=")
		if !slices.Contains(settings.Names(), strings.TrimSuffix(name, "_FILE")) {
			t.Errorf("lapse has no setting %s", name)
		}
	}
}
