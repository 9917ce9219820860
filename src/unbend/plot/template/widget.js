// Shows the page in a notebook, and hands its marked rows to Python.

export default {
  render({ model, el }) {
    const frame = document.createElement("iframe");
    frame.sandbox = "allow-scripts allow-downloads";
    frame.title = "Map";
    frame.style = `width: 100%; height: ${model.get("height")}px; border: 1px solid #e1e5ea`;
    frame.srcdoc = model.get("_page");
    const listen = ({ source, data }) => {
      if (source !== frame.contentWindow) return;
      model.set("selection", new DataView(data.buffer));
      model.save_changes();
    };
    window.addEventListener("message", listen);
    el.append(frame);
    return () => window.removeEventListener("message", listen);
  },
};
