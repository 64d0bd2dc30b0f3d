package console_test

import (
	"context"
	"database/sql"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lapse/lapse/internal/sandbox"
	"github.com/lapse/lapse/internal/settings"
	"github.com/lapse/lapse/internal/testenv"
)

// The cases share one browser, which is slow to start. They take turns, because
// only the tab in front has the keyboard.
func TestInABrowser(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	for name, test := range map[string]func(*testing.T, context.Context){
		"a wrong token is refused and the right one signs in": signingIn,
		"no token is asked for when the API needs none":       noToken,
		"an order is found, moved and cancelled":              findingAnOrder,
		"a failing gateway is named and its orders retried":   heldOrders,
		"a refund is approved":                                approvingARefund,
		"a policy is changed":                                 changingAPolicy,
		"closing is paused and resumed":                       pausing,
		"drift is found and repaired":                         repairing,
		"a parked message is replayed":                        replaying,
		"hostile text stays text on a phone":                  hostileText,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func signingIn(t *testing.T, browser context.Context) {
	d := newDesk(t, browser)
	d.visit("")
	d.enter("token", "wrong\r")
	d.see("That token was refused.")
	d.enter("token", token+"\r")
	d.see("Orders are closing on time")
	if kept := eval[string](d, "document.cookie + JSON.stringify(localStorage)"); kept != "{}" {
		t.Errorf("this outlives the tab: %s", kept)
	}
	d.click("Sign out")
	d.until("sessionStorage.length === 0")
	d.visit("console/#token=" + token)
	d.see("Orders are closing on time")
	d.until("location.hash === ''")
}

func noToken(t *testing.T, browser context.Context) {
	d := newDesk(t, browser, func(s *settings.Settings) { s.APIToken = "" })
	d.visit("")
	d.click("中文")
	d.see("订单正在按时关闭")
	d.click("English")
	d.see("Orders are closing on time")
	d.server.Close()
	d.see("Cannot tell whether orders are closing", "lapse does not answer")
}

func findingAnOrder(t *testing.T, browser context.Context) {
	d := newDesk(t, browser)
	d.order("A1", time.Hour)
	d.order("A2", time.Hour)
	d.open("Orders")
	d.enter("q", "A9\r")
	d.see("No order matches")
	d.enter("q", "u7\r")
	d.see("A1", "A2")
	d.enter("q", "A1\r")
	d.until("document.querySelectorAll('tbody tr').length === 1")
	d.click("A1")
	d.see("The buyer has until", "39.98 USD", "TEE × 2")

	d.click("Move deadline")
	later := time.Now().Add(48 * time.Hour).UTC().Truncate(time.Second)
	d.until(`{ const at = new Date(` + quote(later.Format(time.RFC3339)) + `);
		document.querySelector('[name=expires_at]').valueAsNumber = at - at.getTimezoneOffset() * 6e4; true }`)
	d.confirm("more time")
	d.await("GET /v1/orders/A1", later.Format("2006-01-02T15:04:05"))
	d.click("Cancel order")
	d.confirm("by phone")
	d.see("It was cancelled on request", "Deadline moved", "Stock released", "by phone")
}

func heldOrders(t *testing.T, browser context.Context) {
	d := newDesk(t, browser)
	d.gateway.SetFault(sandbox.All, sandbox.Fault{Status: http.StatusBadGateway})
	d.order("H1", -time.Second)
	d.open("Overview")
	d.see("Some orders are not closing", "Gateway http is failing", "502")
	d.click("Held")
	d.click("Retry")
	d.gateway.Normal(sandbox.All)
	// The retry must not find that the order's own backoff has closed it first.
	d.gateway.SetPending("H1", true)
	d.confirm("it is back")
	d.see("Trying 1 order again.", "said pending")
	d.click("Overview")
	d.see("Orders are closing on time, except those held")
	d.click("Held")

	d.click("Force close")
	d.enter("reason", "unchecked\r")
	d.until(`document.querySelector('dialog [type=checkbox]:invalid').click() ?? true`)
	d.confirm("checked")
	d.see("No order is held")
	if log := d.api("GET /v1/actions", ""); strings.Contains(log, "unchecked") {
		t.Errorf("an order was forced without the box being ticked: %s", log)
	}
}

func approvingARefund(t *testing.T, browser context.Context) {
	d := newDesk(t, browser)
	d.order("R1", -time.Second)
	d.await("GET /v1/orders/R1", `"status":"closed"`)
	d.api("POST /v1/orders/R1/pay", `{"payment_id": "`+d.gateway.ForcePay("R1", 3998)+`", "amount": 3998}`)
	d.open("Refunds")
	d.see("Paid after the close", "39.98 USD")
	d.click("Approve")
	d.confirm("paid late")
	d.see("No refund is waiting")
	d.await("GET /v1/refunds", `"state":"succeeded"`)
	d.click("Actions")
	d.see("Approve refund", "paid late")
}

func changingAPolicy(t *testing.T, browser context.Context) {
	d := newDesk(t, browser)
	d.api("POST /v1/orders", `{"order_no": "P1"}`)
	d.api("POST /v1/orders/P1/pay", `{"payment_id": "p"}`)
	d.open("Policies")
	d.see("Buyers cut off")
	d.click("Edit")
	d.enter("timeout", "9999h")
	d.enter("reason", "too long\r")
	d.until(`document.querySelector('dialog .problem').textContent.includes('timeout') && document.activeElement.name === 'timeout'`)
	d.enter("timeout", "5m")
	d.enter("grace", "20s")
	d.confirm("a sale")
	d.see("20 s")
	d.await("GET /v1/policies", `"timeout":"5m","grace":"20s"`)
}

func pausing(t *testing.T, browser context.Context) {
	d := newDesk(t, browser)
	d.open("Overview")
	d.click("Pause closing")
	d.confirm("a drill")
	d.see("An operator paused all closing", "a drill")
	d.click("Resume closing")
	d.confirm("all clear")
	d.await("GET /v1/pauses", `"pauses":[]`)
	d.see("Orders are closing on time")
}

func repairing(t *testing.T, browser context.Context) {
	d := newDesk(t, browser)
	db, err := sql.Open("sqlite", strings.TrimPrefix(d.lapse.Settings.DB, "sqlite:")+"?_pragma=busy_timeout(60000)")
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "UPDATE lapse_stock SET locked = 3")
	must(t, err)
	d.open("Audit")
	d.click("Run the audit")
	d.see("1 difference found", "locked is 3, but the orders add up to 0", "locked −3")
	d.click("Apply repair")
	d.confirm("a stray edit")
	d.see("Everything adds up")
}

func replaying(t *testing.T, browser context.Context) {
	broker, prefix := testenv.AMQP(t)
	d := newDesk(t, browser, func(s *settings.Settings) { s.AMQPURL, s.Prefix = broker, prefix })
	testenv.Eventually(t, "the broker", func() bool { return d.lapse.Rabbit.Ready() == nil })
	conn, err := amqp.Dial(broker)
	must(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	must(t, err)
	const body = `{"order_no": "M1", "policy": "flash"}`
	must(t, channel.PublishWithContext(t.Context(), prefix+".in", "order.created", false, false, amqp.Publishing{Body: []byte(body)}))
	d.await("GET /v1/parked", "M1")
	d.api("PUT /v1/policies/flash", `{"timeout": "1h"}`)
	d.open("Parked")
	d.see(body)
	d.click("Replay")
	d.confirm("the policy exists now")
	d.await("GET /v1/orders", "M1")
}

func hostileText(t *testing.T, browser context.Context) {
	const text = `<img/src=x/onerror=document.title=1>"'&amp;?#%2F{count}|$&_wide`
	d := newDesk(t, browser)
	d.order(text, time.Hour)
	d.api("PUT /v1/policies/"+url.PathEscape(text), `{"timeout": "1h"}`)
	d.api("POST /v1/orders/"+url.PathEscape(text)+"/pay", `{"payment_id": `+quote(text)+`, "amount": 1}`)
	d.api("POST /v1/pause", `{"reason": `+quote(text)+`}`)
	must(t, chromedp.Do(d.tab, chromedp.EmulateViewport(360, 740)))
	d.open("Overview")
	for _, page := range []string{"Overview", "Held", "Refunds", "Policies", "Actions", "Orders", text} {
		d.click(page)
		d.until("document.title.toLowerCase().includes(" + quote(strings.ToLower(page)) + ") && !document.querySelector('.loading')")
		d.see(text)
		if eval[bool](d, "document.querySelector('main img') !== null || document.documentElement.scrollWidth > 360") {
			t.Errorf("on the page %s, the text became markup or overflowed", page)
		}
	}
	d.see("Story")
	d.until(`try { document.createElement('p').innerHTML = '<b>'; false } catch (e) { e instanceof TypeError }`)
}
