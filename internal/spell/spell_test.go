package spell

import "testing"

func TestNearestFindsWhatWasMeant(t *testing.T) {
	valid := []string{"order_no", "expires_at", "created_at", "timeout", "key", "shop_order_line"}
	for name, want := range map[string]string{
		"expiresAt": "expires_at", "ORDER-NO": "order_no", "tiemout": "timeout", "kye": "key",
		"create_time": "created_at", "line": "shop_order_line",
	} {
		if got := Nearest(name, valid); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestSlipIsOneKeystroke(t *testing.T) {
	for name, want := range map[string]bool{
		"amount": true, "amont": true, "ammount": true, "amounr": true, "amuont": true,
		"account": false, "count": false, "": false,
	} {
		if got := Slip(name, "amount"); got != want {
			t.Errorf("Slip(%q) = %t", name, got)
		}
	}
}
