// What both pages have around them.
import { type ComponentChildren, type JSX, render } from "preact";

export const IS_SERVED = "served" in document.documentElement.dataset;

export function mount(current: "verify" | "chat", content: JSX.Element): void {
  const here = (name: string): "page" | undefined => (name === current ? "page" : undefined);
  document.body.replaceChildren();
  render(
    <>
      <header>
        <span class="brand">
          <img src={new URL("icon.svg", import.meta.url).href} alt="" />
          Tallystick
        </span>
        {IS_SERVED && (
          <nav>
            <a href="./" aria-current={here("chat")}>
              Chat
            </a>
            <a href="verify" aria-current={here("verify")}>
              Verify
            </a>
          </nav>
        )}
      </header>
      <main class={current}>{content}</main>
    </>,
    document.body,
  );
}

export function Caution(): JSX.Element {
  return (
    <p class="caution">
      This page comes from the operator whose answers it checks, so it is only as honest as that operator.{" "}
      <a href="verify#host-it-yourself">Host the verifier yourself</a>, and get their key another way.
    </p>
  );
}

export function Field({
  label,
  hint,
  children,
}: {
  label: string;
  hint?: string;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <div class="field">
      {/* biome-ignore lint/a11y/noLabelWithoutControl: the control is the child */}
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}

/** The tab keeps it, so that both pages have it. A browser that forbids storage asks again. */
export const apiKey = {
  read(): string {
    try {
      return sessionStorage.getItem("api-key") ?? "";
    } catch {
      return "";
    }
  },
  write(key: string): void {
    try {
      sessionStorage.setItem("api-key", key);
    } catch {}
  },
};

export function megabytes(bytes: number): string {
  return `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
}
