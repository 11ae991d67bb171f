export default {
  test: {
    environment: "jsdom",
    setupFiles: ["test-setup.js"],
    server: { deps: { inline: [/@grafana/] } },
  },
};
