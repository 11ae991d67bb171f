// jsdom lacks these, and Grafana's packages call them as they load.
window.matchMedia = () => ({ matches: false, addEventListener() {}, addListener() {} });
window.grafanaBootData = { settings: { featureToggles: {} }, user: {}, navTree: [] };
HTMLCanvasElement.prototype.getContext = () => ({ measureText: () => ({ width: 0 }) });
